"""What the leads of one user share: each plan's epoch, and the logins that are in use."""
