"""A small web shop on loopback, with ten tasks for the browser agent. A seed decides its data."""
