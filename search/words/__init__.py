"""Searching timed text, and merging what it finds with what the pictures find."""
