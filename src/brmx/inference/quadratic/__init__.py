"""Host algebra for the quadratic approximation of the log-likelihood in coefficients and effects."""
