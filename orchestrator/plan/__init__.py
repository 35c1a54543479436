"""From the settings to a plan folder, its records and its amendments."""
