"""Queries on one kind of row each. A query is a plain function of a connection."""
