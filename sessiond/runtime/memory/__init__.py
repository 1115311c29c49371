"""When memories are read, learned, tidied and indexed."""
