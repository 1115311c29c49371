"""What happens when: turns, events, compactions and the idle scheduler."""
