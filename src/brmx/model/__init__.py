"""Assemble terms, families and priors into a model, independently of how it is sampled."""
