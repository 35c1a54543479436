"""`swarmlead plan`: an agent that only reads turns a goal into tasks."""
