"""One function for each thing that a developer can do. It chooses the lead's parts."""
