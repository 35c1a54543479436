"""One plan on several machines. Only a plan that is shared through PostgreSQL loads this."""
