"""Residuals that are correlated within series: `ar`, `ma`, `arma`, `cosy` and `unstr`."""
