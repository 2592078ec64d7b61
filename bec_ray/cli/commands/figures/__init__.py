"""Draw the figures of the two papers, from simulated data."""
