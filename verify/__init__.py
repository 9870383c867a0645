"""Procedure verification: whether two videos show the same steps in the same order, and where they differ."""
