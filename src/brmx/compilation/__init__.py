"""The cache of compiled programs, padding and partial evaluation."""
