"""How long one client's worst input keeps another waiting. See __main__.py."""
