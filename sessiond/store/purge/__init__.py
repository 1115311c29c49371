"""Queries that delete or rewrite what was stored, and check what is left."""
