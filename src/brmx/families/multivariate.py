"""The joint family of several responses."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from brmx.arrays import Array
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family
from brmx.families.supports import REAL

SHARED_WHEN_CORRELATED = "nu"
FACTOR = "rescor factor"  # the Cholesky factor of the residual correlations


def build_joint_family(parts: Mapping[str, Family], is_correlated: bool) -> Family:
    """Combine families by response label. Each one's parameters and data get that label as a suffix."""

    def log_density(given: FamilyArguments) -> Array:
        return sum(given.select_response(resp).call(part.log_density) for resp, part in parts.items())

    def log_observed(given: FamilyArguments) -> Array:
        return sum(
            given.select_response(resp).call(part.log_observed or part.log_density)
            for resp, part in parts.items()
        )

    def compute_derived_values(given: FamilyArguments) -> dict[str, Array]:
        derived = {
            resp: given.select_response(resp).call(part.compute_derived_values)
            for resp, part in parts.items()
            if part.compute_derived_values
        }
        return {f"{name}_{resp}": value for resp, values in derived.items() for name, value in values.items()}

    def separation_direction(dpar: str, given: FamilyArguments) -> Array:
        name, _, resp = dpar.rpartition("_")
        compute_direction = parts[resp].separation_direction
        return (
            given.select_response(resp).call(compute_direction, dpar=name)
            if compute_direction
            else np.zeros(len(given["y"]))
        )

    dpars = {}
    for resp, part in parts.items():
        for dpar in part.dpars:
            is_shared = is_correlated and dpar.name == SHARED_WHEN_CORRELATED
            name = dpar.name if is_shared else f"{dpar.name}_{resp}"
            dpars[name] = replace(dpar, name=name)
    family = Family(
        "MV",
        tuple(dpars.values()),
        replace(REAL, kind="matrix"),
        log_density,
        log_observed=log_observed,
        components=tuple(parts.values()),
        locations=tuple(f"{name}_{resp}" for resp, part in parts.items() for name in part.locations),
        compute_derived_values=compute_derived_values,
        is_nonsmooth=any(part.is_nonsmooth for part in parts.values()),
        separation_direction=separation_direction,
    )
    return _add_residual_correlation(family, list(parts)) if is_correlated else family


def _add_residual_correlation(family: Family, labels: list[str]) -> Family:
    """Make the family multivariate normal or, if it has `nu`, multivariate t."""

    def stack_responses(given: FamilyArguments, name: str) -> Array:
        """Return (responses, rows)."""
        return jnp.stack([given.broadcast_rows(given.get(f"{name}_{resp}", 0.0)) for resp in labels])

    def compute_scales(given: FamilyArguments) -> Array:
        sigma = stack_responses(given, "sigma")
        return (
            jnp.hypot(sigma, stack_responses(given, "se"))
            if any(f"se_{resp}" in given for resp in labels)
            else sigma
        )

    def log_density(given: FamilyArguments) -> Array:
        factor, scale, response_count = given[FACTOR], compute_scales(given), len(labels)
        whitened: list[Array] = []
        for k, z in enumerate((stack_responses(given, "y") - stack_responses(given, "mu")) / scale):
            whitened.append((z - sum(factor[k, j] * w for j, w in enumerate(whitened))) / factor[k, k])
        distance = sum(w**2 for w in whitened)
        if (nu := given.get(SHARED_WHEN_CORRELATED)) is None:
            kernel = -(distance + response_count * np.log(2 * np.pi)) / 2
        else:
            kernel = (
                gammaln((nu + response_count) / 2)
                - gammaln(nu / 2)
                - response_count / 2 * jnp.log(nu * np.pi)
            )
            kernel -= (nu + response_count) / 2 * jnp.log1p(distance / nu)
        log_scale_sum = sum(
            jnp.log(scale[k] if f"se_{resp}" in given else given[f"sigma_{resp}"])
            for k, resp in enumerate(labels)
        )
        weights = given.get(f"weights_{labels[0]}", 1.0)
        return jnp.where(
            weights == 0, 0.0, weights * (kernel - log_scale_sum - jnp.log(jnp.diag(factor)).sum())
        )

    def sample(key: Array, given: FamilyArguments) -> Array:
        mu, (normal_key, mixing_key) = stack_responses(given, "mu"), jax.random.split(key)
        noise = given[FACTOR] @ jax.random.normal(normal_key, mu.shape)
        if (nu := given.get(SHARED_WHEN_CORRELATED)) is not None:
            noise *= jnp.sqrt(nu / jax.random.chisquare(mixing_key, nu, mu.shape[1:]))
        return (mu + compute_scales(given) * noise).T

    return replace(family, log_density=log_density, log_observed=None, sample=sample)
