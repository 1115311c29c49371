"""Looks after an installation: the doctor's checks, and running the daemon as a service."""
