"""What is learnt from captions: the adapter, LAFF and its baselines, and a fine-tuned CLIP."""
