"""What the model is sent, and how many tokens that is."""
