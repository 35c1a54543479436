"""What the lead does for one attempt: its brief, lease, keeper, pane and packet."""
