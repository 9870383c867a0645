"""FAISS indexes over NumPy arrays, which keep themselves up to date."""
