"""Deciding, rewarding, learning and publishing. Nothing here knows HTTP."""
