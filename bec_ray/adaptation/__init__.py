"""A model for one lab: trained on its simulated experiment, calibrated, and scored."""
