"""FAISS indexes that keep themselves up to date, and search through them."""
