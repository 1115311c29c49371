"""The word index and the vectors, and the searches on them."""
