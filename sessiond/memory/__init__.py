"""What is remembered about an identity, and how it reaches the model."""
