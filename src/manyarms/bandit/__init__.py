"""A policy bound to named arms: `Bandit` for programs, and `ServedModel` for the service."""
