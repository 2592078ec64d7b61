"""The VAE of two coupled 1D gases, its loss, and the soliton flags. Import from the modules."""
