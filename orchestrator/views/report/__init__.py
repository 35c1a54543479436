"""The account of a plan, for people: one `Document`, as Markdown or as a page with a timeline."""
