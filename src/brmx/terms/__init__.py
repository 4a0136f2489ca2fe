"""The terms that make up a model. Each implements `base.Term` and any protocols of `capabilities`."""
