"""The keeper, and what it shares with the lead. It starts often, so its imports are light."""
