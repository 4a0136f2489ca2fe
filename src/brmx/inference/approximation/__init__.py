"""The mode search, and the quadratic approximation of the likelihood at the mode."""
