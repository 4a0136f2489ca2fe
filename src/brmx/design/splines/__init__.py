"""Penalised splines on plain arrays, after Wood's Generalized Additive Models (2nd ed., 2017)."""
