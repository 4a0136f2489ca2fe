"""`gp()`: Gaussian processes, exact or approximated in a basis of sines."""
