"""The lead's decisions: state and event in, commands out. No I/O, and no clock."""
