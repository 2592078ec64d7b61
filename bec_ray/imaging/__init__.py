"""The camera's forward model, and raw frames to a density."""
