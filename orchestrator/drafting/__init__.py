"""Before the first run: drafting a `swarm.toml`, and seeing what a run would make of it."""
