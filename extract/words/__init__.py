"""Timed text from videos: subtitles, speech and what is written on screen."""
