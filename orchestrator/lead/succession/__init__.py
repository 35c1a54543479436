"""How a process comes to lead, and what keeps an earlier lead from acting."""
