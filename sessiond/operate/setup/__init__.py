"""What `sessiond setup` does: drafts the settings, tries them, and only then saves them."""
