"""Tracks in, counted objects out: the landmark map, and the line and identity rules."""
