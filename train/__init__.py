"""The one training loop, with its options and checkpoints."""
