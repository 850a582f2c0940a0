"""What is believed about each arm's rewards, given those seen so far."""
