"""The async and sync Python clients."""
