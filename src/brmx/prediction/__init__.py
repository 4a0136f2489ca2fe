"""Draws of predictors and responses on any rows."""
