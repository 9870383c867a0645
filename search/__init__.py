"""Scoring and searching stored vectors. Nothing here imports torch."""
