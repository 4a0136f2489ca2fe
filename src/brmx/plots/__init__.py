"""Plots, with one module per topic. Every public function returns a matplotlib figure."""
