"""Benchmarks of subtitles, speech, screen text and word search."""
