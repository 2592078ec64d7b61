"""Random experiments with their truth, drawn fresh in torch, for training and for scoring."""
