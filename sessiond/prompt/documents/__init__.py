"""Turns PDF and Word files into text."""
