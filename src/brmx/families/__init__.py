"""Response distributions, each defined once and independent of terms and inference."""
