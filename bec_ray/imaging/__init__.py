"""The camera's forward model, and readers for image files."""
