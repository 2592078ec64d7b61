"""What every layer shares: errors, units and species, typed configs, staged writes, formats."""
