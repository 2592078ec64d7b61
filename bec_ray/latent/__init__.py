"""The VAE of two coupled 1D gases, its loss, and what is inferred from their phases.

Import from the modules: `encode` needs torch, and `infer` does not.
"""
