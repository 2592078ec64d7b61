"""Q, λ_T and a test of equilibrium from an ensemble, by matching simulated shots to it.

The simulation is made for each ensemble's own imaging, so there are no weights, and no torch.
"""
