"""Runs a file of cases against an agent or a model, through the client."""
