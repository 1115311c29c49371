"""The browser agent's rules, and its driver. Only `driver` does any I/O."""
