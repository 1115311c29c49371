"""The wire formats: for each, a writer of requests and a reader of streams."""
