"""Hosts that run in the caller's own process: a whole one for an app, and one that only reads."""

from sessiond.embedded.read_only import read_only_host

__all__ = ["read_only_host"]
