"""The account of a plan, for people: the same content as Markdown, or as a page with a timeline."""
