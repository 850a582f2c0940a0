"""Contracts, random numbers, sampling and compilation: what every other layer builds on."""
