"""Independent draws from a model's prior."""

from dataclasses import replace

import jax
import numpy as np

from brmx.arrays import Array, Values
from brmx.compilation import cache
from brmx.errors import BrmxError, format_names
from brmx.families.arguments import FamilyArguments
from brmx.latent.problem import ModelArrays
from brmx.latent.samples import Samples, Settings
from brmx.model.specification import ModelSpecification
from brmx.terms.queries import ImputesResponse

VALUES_PER_CHUNK = 2**20


def draw_prior(specification: ModelSpecification, rows: ModelArrays, settings: Settings) -> Samples:
    """Return independent draws of all parameters, group effects and latent values."""
    if improper := [label for parameter in specification.parameters for label in parameter.improper_labels]:
        raise BrmxError(
            f"sample_prior='only' needs proper priors, but those of {format_names(improper)} are flat. "
            "Add one such as prior(normal(0, 1), class = b)."
        )
    rng, draw_count = np.random.default_rng(settings.seed), settings.chains * settings.kept
    values = specification.compute_derived_draws(
        {parameter.name: parameter.draw_from_prior(rng, draw_count) for parameter in specification.parameters}
    )
    effects = tuple(groups.draw_fitted_effects(values, rng) for groups in specification.groups)
    with jax.enable_x64(True):
        latents = tuple(
            latent.draw_prior(values, rows.data, factor.index, draw_count, rng)
            for latent, factor in zip(specification.latents, rows.factors[len(effects) :], strict=True)
        )
        samples = Samples(values, effects, {"diverging": np.zeros(draw_count, bool)}, 0, latents)
        return _draw_imputed_values(specification, rows, samples, rng)


def _draw_imputed_values(
    specification: ModelSpecification, rows: ModelArrays, samples: Samples, rng: np.random.Generator
) -> Samples:
    """Draw the unknowns of `mi()` from their families, each given the unknowns on which it depends.

    Every pass reuses the same random numbers, so a value stops changing once all its inputs have. The fixed
    point is a draw in dependency order, whether that order is among responses, differs by row, or is in time.
    """
    terms = {
        index: term for index, term in enumerate(specification.latents) if isinstance(term, ImputesResponse)
    }
    if not terms:
        return samples
    seeds = {index: int(rng.integers(2**63)) for index in terms}
    has_unknown = np.any([term.find_unknown_rows(rows.data) for term in terms.values()], axis=0)
    if not has_unknown.any():
        return samples
    if not specification.couples_rows:
        rows = rows.take(np.flatnonzero(has_unknown))
    max_depth = len(terms) * (int(has_unknown.sum()) if specification.couples_rows else 1)
    for _ in range(max_depth + 1):
        previous = samples.latents
        for index, term in terms.items():
            y = _simulate_response(
                specification.select_response(term.resp), specification, rows, samples, seeds[index]
            )
            is_unknown, latents = term.find_unknown_rows(rows.data), samples.latents[index].copy()
            levels = rows.factors[len(samples.effects) + index].index[is_unknown]
            latents[0, levels] = term.compute_latents(samples.values, rows.data, y)[is_unknown]
            samples = replace(
                samples, latents=(*samples.latents[:index], latents, *samples.latents[index + 1 :])
            )
        if all(np.array_equal(*pair, equal_nan=True) for pair in zip(previous, samples.latents, strict=True)):
            return samples
    names = format_names(str(term.variable.expression) for term in terms.values())
    raise BrmxError(
        f"The unknown values of {names} depend on one another in a cycle, so sample_prior='only' cannot draw "
        "them. Remove one mi() predictor from the cycle."
    )


def _simulate_response(
    response_specification: ModelSpecification,
    specification: ModelSpecification,
    rows: ModelArrays,
    samples: Samples,
    seed: int,
) -> np.ndarray:
    """Return draws of the response of `response_specification`, as (rows, draws)."""
    family, rng = response_specification.family, np.random.default_rng(seed)
    if not (family.sample or family.random):
        raise BrmxError(
            f"sample_prior='only' draws the unknown values of '{response_specification.response_name}' from "
            f"the {family.name} family, which has no sampler. Pass sample= or random= to custom_family()."
        )

    def evaluate_draw(values: Values, predictors: list[Array], seed: Array, data: Values) -> Array:
        arguments = response_specification.compute_family_arguments(values, predictors, data)
        if family.sample:
            return arguments.broadcast_rows(
                arguments.call(family.sample, key=jax.random.key(seed, impl="threefry2x32"))
            )
        return {
            name: arguments.broadcast_rows(arguments[name]) for name in arguments.keys() & parameter_names
        }

    parameter_names = {dpar.name for dpar in family.dpars} | {"se"}
    draw_count, chunks = len(samples.statistics["diverging"]), []
    chunk_size = max(1, VALUES_PER_CHUNK // len(rows))
    for start in range(0, draw_count, chunk_size):
        draws = np.arange(start, min(start + chunk_size, draw_count))
        values, effects = jax.tree.map(
            lambda array, draws=draws: array[..., draws], (samples.values, samples.effects + samples.latents)
        )
        coefficients = np.concatenate(
            [np.empty((0, len(draws))), *specification.compute_coefficient_blocks(values)]
        )
        result = cache.run_compiled(
            jax.vmap(evaluate_draw, (-1, -1, 0, None), -1),
            values,
            rows.predictors(coefficients, effects),
            rng.integers(2**63, size=len(draws)),
            rows.data,
        )
        if family.random and not family.sample:
            result = FamilyArguments(result).call(family.random, rng=rng)
        chunks.append(result)
    return np.hstack(chunks)
