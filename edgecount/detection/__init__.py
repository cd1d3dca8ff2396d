"""Pixels in, boxes out: the model file and the runtimes that execute it."""
