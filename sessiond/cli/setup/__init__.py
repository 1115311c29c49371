"""`sessiond setup`: the command, and the questions that it asks."""
