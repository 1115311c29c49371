"""What is known of each model, and from where: its window, prices and abilities."""
