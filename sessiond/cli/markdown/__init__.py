"""Renders Markdown for a terminal while it streams in. No I/O."""
