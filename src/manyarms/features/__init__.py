"""Turning what is known about arms and visitors into numbers."""
