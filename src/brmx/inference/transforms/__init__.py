"""Bijections between the sampler's coordinates and the whitened ones."""
