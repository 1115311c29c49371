"""What Windows does in its own way. `posix` has the same names."""
