"""Families for unordered categories, their counts and their proportions, with a predictor per category."""

import re
from collections.abc import Callable
from dataclasses import replace
from math import isnan
from typing import TypedDict, Unpack

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.design.labels import make_labels_unique
from brmx.errors import make_unknown_name_error
from brmx.families.arguments import FamilyArguments
from brmx.families.custom import custom_family
from brmx.families.dpars import make_mu
from brmx.families.elementary import log_gamma
from brmx.families.family import Family, FamilyFunction, OptionValue
from brmx.families.supports import Support, is_count
from brmx.formula import Literal

NOMINAL = Support(
    "one of the categories that it was fitted to",
    lambda y: y >= 1,
    discrete=True,
    kind="nominal",
    first_code=1,
)
COUNTS = Support(
    "non-negative integers that sum to the number of trials",
    lambda y, trials: is_count(y).all(1) & (y.sum(1) == trials),
    discrete=True,
    kind="matrix",
)
SIMPLEX = Support(
    "proportions above 0 that sum to 1",
    lambda y: (y > 0).all(1) & (np.abs(y.sum(1) - 1) < 1e-6),
    kind="matrix",
)


class ChoiceFunctions(TypedDict):
    """The keywords of `custom_family` that a distribution over categories determines."""

    log_density: FamilyFunction
    mean: FamilyFunction
    sample: FamilyFunction


def make_choice_functions(
    compute_log_probabilities: Callable[[FamilyArguments], Array], first_code: int = 1
) -> ChoiceFunctions:
    """Return a family's functions from its log-probabilities, which have shape (categories, rows).

    The mean is the matrix of probabilities, of shape (rows, categories).
    """

    def compute_log_density(y: Array, given: FamilyArguments) -> Array:
        log_probabilities = compute_log_probabilities(given)
        codes = np.arange(len(log_probabilities))[:, None] + first_code
        return jnp.where(y == codes, log_probabilities, 0.0).sum(0)

    def sample_response(key: Array, given: FamilyArguments) -> Array:
        cdf = jnp.exp(compute_log_probabilities(given)).cumsum(0)[:-1]
        return first_code + (jax.random.uniform(key, cdf.shape[1:]) >= cdf).sum(0)

    return {
        "log_density": compute_log_density,
        "mean": lambda given: jnp.exp(compute_log_probabilities(given)).T,
        "sample": sample_response,
    }


def _compute_log_probabilities(given: FamilyArguments) -> Array:
    """Return shape (categories, rows) from `logits`, which has shape (rows, categories)."""
    return jax.nn.log_softmax(given["logits"].T, axis=0)


def _compute_probabilities(given: FamilyArguments) -> Array:
    """Return shape (categories, rows) from `logits`, which has shape (rows, categories)."""
    return jax.nn.softmax(given["logits"].T, axis=0)


def _find_reference_label(refcat: OptionValue, labels: tuple[str, ...]) -> str | None:
    """Return the reference category's label, or None for `refcat = NA`."""
    if refcat is None:
        return labels[0]
    if not isinstance(refcat, str):
        if isnan(refcat):
            return None
        refcat = str(Literal(float(refcat)))
    if refcat not in labels:
        raise make_unknown_name_error("category for refcat", refcat, labels)
    return refcat


def _bind_categories(family: Family, labels: tuple[str, ...]) -> Family:
    """Return `family` with one parameter for each category other than the reference."""
    reference = _find_reference_label(family.options["refcat"], labels)
    names = make_labels_unique([f"mu{re.sub(r'[\W_]', '', label)}" for label in labels])
    locations = tuple(name for name, label in zip(names, labels, strict=True) if label != reference)

    def stack_logits(given: FamilyArguments) -> dict[str, Array]:
        # The link applies to all categories jointly, so each category's parameter is its linear predictor.
        predictors = {
            name: given.linear[name][1] if name in given.linear else given[name] for name in locations
        }
        columns = jnp.broadcast_arrays(*(predictors.get(name, 0.0) for name in names))
        return predictors | {"logits": jnp.stack(columns).T}

    def get_separation_direction(y: Array, dpar: str) -> Array:
        return np.where(y == names.index(dpar) + 1, 1.0, -1.0)

    mu, *extra_dpars = family.dpars
    return replace(
        family,
        dpars=(*(replace(mu, name=name) for name in locations), *extra_dpars),
        locations=locations,
        compute_derived_values=stack_logits,
        separation_direction=get_separation_direction if family.support is NOMINAL else None,
    )


def _build_categorical_family(
    name: str,
    support: Support,
    extra_dpars: tuple[str, ...] = (),
    random: FamilyFunction | None = None,
    **functions: Unpack[ChoiceFunctions],
) -> Family:
    family = custom_family(
        name, [make_mu(("logit",)), *extra_dpars], support=support, random=random, **functions
    )
    return replace(family, options={"refcat": None}, bind_categories=_bind_categories)


def _compute_multinomial_log_density(y: Array, trials: Array, given: FamilyArguments) -> Array:
    """`y` has shape (rows, categories)."""
    return log_gamma(trials + 1) - log_gamma(y + 1).sum(1) + (y.T * _compute_log_probabilities(given)).sum(0)


def _compute_dirichlet_log_density(y: Array, phi: Array, given: FamilyArguments) -> Array:
    """`y` has shape (rows, categories)."""
    concentrations = phi * _compute_probabilities(given)
    return log_gamma(phi) + ((concentrations - 1) * jnp.log(y.T) - log_gamma(concentrations)).sum(0)


def _draw_multinomial(rng: np.random.Generator, logits: Array, trials: Array) -> Array:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return rng.multinomial(trials.astype(int), weights / weights.sum(-1, keepdims=True))


categorical = _build_categorical_family(
    "categorical", NOMINAL, **make_choice_functions(_compute_log_probabilities)
)

multinomial = _build_categorical_family(
    "multinomial",
    COUNTS,
    log_density=_compute_multinomial_log_density,
    mean=lambda trials, given: (trials * _compute_probabilities(given)).T,
    sample=lambda key, trials, logits: jax.random.multinomial(key, trials, jax.nn.softmax(logits)),
    random=_draw_multinomial,
)

dirichlet = _build_categorical_family(
    "dirichlet",
    SIMPLEX,
    ("phi",),
    log_density=_compute_dirichlet_log_density,
    mean=lambda logits: jax.nn.softmax(logits),
    sample=lambda key, phi, given: jax.random.dirichlet(key, (phi * _compute_probabilities(given)).T),
)
