"""Procedures learnt from a few good recordings, and attempts judged against them."""
