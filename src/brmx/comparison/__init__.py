"""Cross-validation, information criteria and the comparison of fits."""
