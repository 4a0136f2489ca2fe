"""Gaussian conditionals of the coefficients and effects, given the hyperparameters."""
