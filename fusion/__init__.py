"""Scoring videos against text: untrained fusion, LAFF and its baselines, and the training loop."""
