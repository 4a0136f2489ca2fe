"""Transition kernels, chains and warm-up."""
