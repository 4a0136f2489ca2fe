"""From a latent Gaussian problem to draws. It knows nothing of formulas or data frames."""
