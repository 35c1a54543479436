"""The lead's side of a lane: its lease, its packet, its brief and its place on the record."""
