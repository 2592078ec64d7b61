"""A cold gas at release, from its image after a flight: absolute charges and the field."""
