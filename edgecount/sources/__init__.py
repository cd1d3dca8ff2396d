"""Cameras, videos and photos as upright BGR pictures."""
