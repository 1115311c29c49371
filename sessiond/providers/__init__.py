"""Calls to models. The only package that knows httpx."""
