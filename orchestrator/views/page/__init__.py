"""The page of a plan, which `web` keeps up to date and `report --html` saves."""
