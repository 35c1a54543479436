"""What several plans or several hosts must share, in SQLite or in PostgreSQL."""
