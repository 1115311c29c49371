"""Import and export."""

from sessiond.server.methods import Methods

methods = Methods()
