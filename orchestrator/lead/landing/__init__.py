"""From a lane's claim to the plan's branch. `landing` runs it, and `proof` judges."""
