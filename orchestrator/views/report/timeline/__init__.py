"""When each thing happened, and the picture of that."""
