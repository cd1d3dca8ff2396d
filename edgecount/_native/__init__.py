"""Cython building blocks that the tracker and the counters share."""
