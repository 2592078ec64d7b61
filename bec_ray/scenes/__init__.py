"""Simulated images with their truth, for training and for scoring, and the one scorer."""
