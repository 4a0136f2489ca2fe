"""The values that are passed to a family's functions by parameter name."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp

from brmx.arrays import Array
from brmx.errors import make_unknown_name_error
from brmx.families.links import LINKS


class FamilyArguments(dict[str, Any]):
    """A family's parameters on their natural scale, and row data such as `trials`.

    A parameter is a scalar or has shape (rows,). Any parameter `p` is also available as `log_p`, `log1m_p`
    (the log of 1 - p) and `logit_p`. These are computed from the linear predictor, so they stay accurate
    where `p` rounds to 0 or 1. The key `given` returns this whole mapping.

    Attributes:
        linear: The link name and the linear predictor, of shape (rows,), of each parameter with a formula.
        term_log_densities: The (rows,) log-densities that terms add to the posterior, by name.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        linear: Mapping[str, tuple[str, Array]] | None = None,
        term_log_densities: Mapping[str, Array] | None = None,
    ) -> None:
        super().__init__(values)
        self.linear = dict(linear or {})
        self.term_log_densities = dict(term_log_densities or {})

    def __missing__(self, key: str) -> Any:
        if key == "given":
            return self
        scale, _, name = key.partition("_")
        if name not in self or scale not in ("log", "log1m", "logit"):
            raise make_unknown_name_error("argument of a family's function", key, self)
        link_name, predictor = self.linear.get(name, ("identity", None))
        link = LINKS[link_name]
        if scale == "log":
            return link.log(predictor) if link.log else jnp.log(self[name])
        if scale == "log1m":
            return link.log_complement(predictor) if link.log_complement else jnp.log1p(-self[name])
        return predictor if link_name == "logit" else self[f"log_{name}"] - self[f"log1m_{name}"]

    def with_values(self, **values: Any) -> FamilyArguments:
        """Return a copy with `values` added. A parameter that is replaced loses its linear predictor."""
        linear = {name: entry for name, entry in self.linear.items() if name not in values}
        return FamilyArguments(self | values, linear, self.term_log_densities)

    def select_response(self, resp: str) -> FamilyArguments:
        """Return the arguments with every value named `<name>_<resp>` also available as `<name>`."""
        if not resp:
            return self
        suffix = f"_{resp}"

        def strip_suffix(values: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name.removesuffix(suffix): value for name, value in values.items() if name.endswith(suffix)
            }

        return FamilyArguments(
            self | strip_suffix(self), self.linear | strip_suffix(self.linear), self.term_log_densities
        )

    def broadcast_rows(self, array: Array) -> Array:
        """Broadcast a scalar, or an array of shape (1 or rows, ...), to shape (rows, ...)."""
        _, predictor = next(iter(self.linear.values()))
        return jnp.broadcast_to(array, (len(predictor), *jnp.shape(array)[1:]))

    def call(self, function: Callable[..., Any], **values: Any) -> Any:
        """Call `function` with the arguments that its signature names. `values` take precedence."""
        arguments = self.with_values(**values)
        return function(**{name: arguments[name] for name in get_parameter_names(function)})


def get_parameter_names(function: Callable[..., Any]) -> list[str]:
    """Return the parameter names of `function`, whose annotations may use names undefined at run time."""
    return list(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)
