"""From `swarm.toml` to a plan folder, and finding that folder again."""
