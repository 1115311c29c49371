"""Fuzz targets. Each has `seeds()`, `WORDS` to splice in, and `check(data)`, which raises."""

TARGETS = ("framing", "streams", "dialects", "importers", "search", "http")
TARGETS += ("markdown", "redaction", "documents", "files", "peers")
