"""The intermediate representation between a model and inference."""
