"""Monte Carlo simulation of an experiment."""
