"""Dataset readers, evaluation and explanations."""
