"""The crash rig and the soak: a real daemon under mixed load, and a checker that shares none of
its code."""
