"""A lazy proxy for `numpyro.distributions`, whose import is slow and which most models do not need."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    from numpyro import distributions

    return getattr(distributions, name)
