"""What model calls cost, and the caps that limit them."""
