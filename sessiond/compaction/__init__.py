"""How a stretch of transcript becomes a short digest."""
