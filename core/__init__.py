"""Plumbing that every other package shares: errors, hardware, files, tables, names and metrics."""
