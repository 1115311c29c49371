"""What travels over the socket: framing, parameters, results and events."""
