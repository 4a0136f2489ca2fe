"""The calls that create a fit, and the `Fit` class."""
