"""One module for each command or group. Each is imported on use."""
