"""What only Windows does. `make test-windows` runs these under wine, with much of the suite."""
