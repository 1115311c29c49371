"""Decision models, and the rules of the rails and of the model slot."""
