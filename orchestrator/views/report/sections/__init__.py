"""The items of each section of the report."""
