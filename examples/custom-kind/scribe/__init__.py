"""Everything that is particular to Scribe, a made-up agent."""
