"""A turn, from its admission to its last commit. `state.py` shows its states."""
