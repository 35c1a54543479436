"""`swarm.toml`: what it may say, its schema, and where it is wrong."""
