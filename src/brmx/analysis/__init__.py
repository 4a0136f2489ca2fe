"""Hypotheses, conditional and marginal effects, and sensitivity to the prior."""
