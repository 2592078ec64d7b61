"""Choose settings on validation data, with Ray Tune."""
