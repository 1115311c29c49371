"""Removing a text or an identity for good."""
