"""Writing imports and restores into threads, and reading exports out."""
