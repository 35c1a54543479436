"""The kinds of agent: `kind` is the interface, `registry` lists them, and each has a folder."""
