"""Finite mixtures of other families."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from operator import and_
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.calls import validate_integer
from brmx.errors import BrmxError
from brmx.families import tails
from brmx.families.arguments import FamilyArguments
from brmx.families.dpars import Dpar
from brmx.families.family import Family, FamilyFunction
from brmx.families.interval_mean import average_interval_means
from brmx.families.special import log_add_exp
from brmx.families.supports import Support

MAX_COMPONENTS = 20


def build_mixture(
    families: list[Family], nmix: int | Sequence[int] = 1, order: bool | str | None = None
) -> Family:
    """Return a mixture in which component k's parameters have the suffix k, and its weight is `thetak`."""
    components = _repeat_families(families, nmix)
    _validate_components(components)
    if order not in (None, True, False, "mu", "none"):
        raise BrmxError(f"order must be TRUE, FALSE, 'mu' or 'none', not {order!r}.")
    if order is None:
        order = len({component.name for component in components}) == 1
    numbers = range(1, len(components) + 1)
    weight_names = tuple(f"theta{k}" for k in numbers)
    dpars = [
        replace(dpar, name=f"{dpar.name}{k}")
        for k, component in enumerate(components, 1)
        for dpar in component.dpars
    ]
    dpars += [Dpar(name, prior="logistic(0, 1)", initial_value=0.0) for name in weight_names]

    mixture = _MixtureFunctions(components, weight_names)
    functions: dict[str, Any] = {
        "log_density": partial(mixture.mix_log_probabilities, tails.compute_log_density),
        "log_cdf": partial(mixture.mix_log_probabilities, tails.compute_log_cdf),
        "log_survival": partial(mixture.mix_log_probabilities, tails.compute_log_survival),
        "mean": mixture.compute_mean,
        "random": mixture.draw_response,
        "sample": mixture.sample_response,
    }
    supported_functions = {
        name: function
        for name, function in functions.items()
        if all(getattr(component, name) for component in components)
    }
    return Family(
        "mixture",
        tuple(dpars),
        _combine_supports([component.support for component in components]),
        has_trials=any(component.has_trials for component in components),
        is_nonsmooth=any(component.is_nonsmooth for component in components),
        is_log_scale=all(component.is_log_scale for component in components),
        options={"order": order in (True, "mu")},
        locations=tuple(f"mu{k}" for k in numbers),
        compute_derived_values=mixture.normalize_weights,
        interval_mean=mixture.compute_interval_mean,
        components=components,
        weight_parameters=weight_names,
        **supported_functions,
    )


@dataclass(frozen=True, eq=False)
class _MixtureFunctions:
    """The family functions of a mixture."""

    components: tuple[Family, ...]
    weight_names: tuple[str, ...]

    def mix_log_probabilities(self, function: FamilyFunction, y: Array, given: FamilyArguments) -> Array:
        """Return the log of the weighted sum of exp(function(component, arguments, y))."""
        terms = (
            given[f"log_{weight}"] + function(component, arguments, y)
            for component, arguments, weight in self._iterate_components(given)
        )
        return reduce(log_add_exp, terms)

    def compute_mean(self, given: FamilyArguments) -> Array:
        return sum(
            given[weight] * arguments.call(_require_function(component.mean))
            for component, arguments, weight in self._iterate_components(given)
        )

    def compute_interval_mean(self, low: Array, high: Array, given: FamilyArguments) -> Array:
        components = (
            (given[f"log_{weight}"], component, arguments)
            for component, arguments, weight in self._iterate_components(given)
        )
        return average_interval_means(components, low, high)

    def draw_response(self, rng: np.random.Generator, given: FamilyArguments) -> Array:
        draws = [
            arguments.call(_require_function(component.random))
            for component, arguments, _ in self._iterate_components(given)
        ]
        return np.choose(self._choose_components(given, rng.random(draws[0].shape)), draws)

    def sample_response(self, key: Array, given: FamilyArguments) -> Array:
        key, *keys = jax.random.split(key, len(self.components) + 1)
        draws = [
            arguments.call(_require_function(component.sample), key=keys.pop())
            for component, arguments, _ in self._iterate_components(given)
        ]
        indices = self._choose_components(given, jax.random.uniform(key, draws[0].shape))
        return jnp.choose(indices, draws, mode="clip")

    def normalize_weights(self, given: FamilyArguments) -> dict[str, Array]:
        """Return the weights and their logs. The values in `given` are unnormalized log weights."""
        logits = jnp.stack(jnp.broadcast_arrays(*(given[name] for name in self.weight_names)))
        log_weights = jax.nn.log_softmax(logits, axis=0)  # (components, rows) or (components,)
        weights = dict(zip(self.weight_names, jnp.exp(log_weights), strict=True))
        return weights | {
            f"log_{name}": row for name, row in zip(self.weight_names, log_weights, strict=True)
        }

    def _iterate_components(self, given: FamilyArguments) -> Iterator[tuple[Family, FamilyArguments, str]]:
        """Yield each component, its arguments without the numeric suffix, and the name of its weight."""
        for k, (component, weight) in enumerate(zip(self.components, self.weight_names, strict=True), 1):
            keys = {dpar.name: f"{dpar.name}{k}" for dpar in component.dpars}
            values = {name: given[key] for name, key in keys.items()}
            linear = {name: given.linear[key] for name, key in keys.items() if key in given.linear}
            yield component, FamilyArguments(given | values, linear), weight

    def _choose_components(self, given: FamilyArguments, uniform: Array) -> Array:
        """Return the component index for each element of `uniform`, by inverting the weights' CDF."""
        cumulative_weights = accumulate(given[name] for name in self.weight_names[:-1])
        return sum(uniform >= cumulative_weight for cumulative_weight in cumulative_weights)


def _require_function(function: FamilyFunction | None) -> FamilyFunction:
    assert function, "A mixture only has the functions that all of its components have."
    return function


def _repeat_families(families: list[Family], nmix: int | Sequence[int]) -> tuple[Family, ...]:
    counts = [validate_integer("nmix", count, 1, MAX_COMPONENTS) for count in np.ravel(nmix).tolist()]
    if len(counts) == 1:
        counts *= len(families)
    elif len(counts) != len(families):
        raise BrmxError(f"nmix must be one number, or one for each of the {len(families)} families.")
    return tuple(family for family, count in zip(families, counts, strict=True) for _ in range(count))


def _combine_supports(supports: list[Support]) -> Support:
    """Return a support that validates data against every component, but whose bounds span all of them."""
    return Support(
        " and ".join(dict.fromkeys(support.description for support in supports)),
        lambda given: reduce(and_, (given.call(support.contains) for support in supports)),
        supports[0].discrete,
        lower=min(support.lower for support in supports),
        upper=max(support.upper for support in supports),
        includes_lower=any(support.includes_lower for support in supports),
    )


def _validate_components(components: tuple[Family, ...]) -> None:
    if not 2 <= len(components) <= MAX_COMPONENTS:
        raise BrmxError(f"A mixture takes 2 to {MAX_COMPONENTS} families, as in mixture(gaussian, gaussian).")
    for component in components:
        if component.support.kind != "number" or component.components:
            raise BrmxError(
                f"The {component.name} family cannot be part of a mixture. Use continuous or count families."
            )
    if len({component.support.discrete for component in components}) > 1:
        raise BrmxError("A mixture's families must be all discrete or all continuous.")
