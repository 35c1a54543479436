"""The lead as Herdr and herdr-peers see it."""
