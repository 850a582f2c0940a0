"""The experiment file: reading it, and what it may hold."""
