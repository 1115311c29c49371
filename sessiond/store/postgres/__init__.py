"""What only PostgreSQL needs, so that several daemons can share one database."""
