"""Measurements through a real daemon. docs/performance.md has the figures and the method."""
