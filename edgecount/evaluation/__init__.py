"""Scores against ground truth, and simulated rows that supply it."""
