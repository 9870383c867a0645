"""Decoding videos, sampling frames and encoding them, on one machine or many."""
