"""The model's joint density, in coordinates of which one is the value of a linear hypothesis."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from brmx.analysis.linear_form import (
    TOLERANCE,
    LinearForm,
    get_scalar_priors,
    get_scalars,
    split_scalars,
    stack_scalars,
)
from brmx.arrays import Array, PyTree, Values
from brmx.compilation import cache
from brmx.latent.problem import ModelArrays
from brmx.model.lowering import build_problem
from brmx.model.specification import DRAW_BATCH_SIZE, ModelSpecification
from brmx.parameters.cutpoints import Cutpoints
from brmx.posterior.container import Posterior
from brmx.terms.groups import GroupLevelTerm
from brmx.terms.latent import LatentTerm

type BatchProgram = Callable[[np.ndarray, np.ndarray, np.ndarray], PyTree]

BATCH_SIZE = 256


class CoordinateTransform(NamedTuple):
    """The map from coordinates to parameters. Every array has shape (scalars,)."""

    form: LinearForm
    is_pivot: np.ndarray
    is_log: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    bound_tolerance: np.ndarray
    is_centred: bool

    def compute_scalars(self, coordinates: Array, hypothesis: Array) -> tuple[Array, Array, Array]:
        """Return the scalar parameters, the log-Jacobian, and whether all are within their bounds.

        `coordinates` has shape (scalars,), and `hypothesis` is the value of `form`.
        """
        form, is_pivot, is_log, lower, upper, tolerance, _ = self
        logs = jnp.where(is_log, coordinates, 0.0)
        scalars = jnp.where(is_log, jnp.where(is_log, lower, 0.0) + jnp.exp(logs), coordinates)
        remainder = form.offset + jnp.where(is_pivot, 0.0, form.weights * scalars).sum()
        pivot_weight = jnp.where(is_pivot, form.weights, 0.0).sum()
        scalars = jnp.where(is_pivot, (hypothesis - remainder) / pivot_weight, scalars)
        is_valid = ((lower - tolerance <= scalars) & (scalars <= upper + tolerance)).all()
        # At a bound, such as a standard deviation of zero, the density is its one-sided limit.
        return jnp.clip(scalars, lower + tolerance, upper - tolerance), logs.sum(), is_valid


class JointDensity:
    """The log-density, up to a constant, of a draw whose `coordinates` and hypothesis value are replaced.

    The coordinates are the scalar parameters, then the group effects and latent values. One scalar, the
    pivot, is determined by the hypothesis value. A scalar with only a lower bound is on the log scale.
    Unless `is_centred`, normal group effects are divided by their standard deviations.
    Coordinates that are not `is_free`, and parameters such as correlations, keep their draw's values.
    """

    coordinates: np.ndarray  # (draws, coordinates)
    is_free: np.ndarray  # (coordinates,)
    blocks: np.ndarray  # (coordinates,): one block index per scalar, and one for the effects of each term
    scalar_count: int
    is_supported: bool

    def __init__(self, fit: Posterior, form: LinearForm, draw_indices: np.ndarray, is_centred: bool) -> None:
        specification, samples = fit.specification, fit.samples
        self._specification = specification
        self._values = {name: array[..., draw_indices] for name, array in samples.values.items()}
        self._problem = build_problem(
            specification, specification.build_training_arrays(fit.get_training_data())
        )
        self._terms: list[GroupLevelTerm | LatentTerm] = [*specification.groups, *specification.latents]
        effects = [array[..., draw_indices] for array in (*samples.effects, *samples.latents)]
        for index, term in enumerate(specification.groups):
            if not is_centred and _is_normal(term):
                effects[index] = effects[index] / term.get_sd(self._values)[:, None]
        self._effect_shapes = [array.shape[:2] for array in effects]

        scalars, priors = stack_scalars(specification, self._values), get_scalar_priors(specification)
        lower, upper = np.array([(prior.lower, prior.upper) for prior in priors]).T
        fixed_names = _get_fixed_parameter_names(specification)
        is_fixed = np.array(
            [
                parameter.name in fixed_names
                for parameter in get_scalars(specification)
                for _ in parameter.priors
            ]
        )
        has_shrinkage = any(prior.shrinkage for prior in priors)
        self.is_supported = not form.weights[is_fixed].any() and not (fixed_names and has_shrinkage)

        is_pivot = np.arange(len(priors)) == np.argmax(np.abs(form.weights) * scalars.std(1))
        is_free = ~is_fixed & ~is_pivot & np.isinf(upper) & (np.ptp(scalars, axis=1) > 0)
        is_log = is_free & (scalars.min(1) > lower) & np.isfinite(lower)
        scalars[is_log] = np.log(scalars[is_log] - lower[is_log, None])
        bound_tolerance = np.where(is_pivot, TOLERANCE * scalars.std(1), 0.0)
        self._transform = CoordinateTransform(
            form, is_pivot, is_log, lower, upper, bound_tolerance, is_centred
        )

        sizes = [effect_count * level_count for effect_count, level_count in self._effect_shapes]
        flat_effects = [array.reshape(-1, len(draw_indices)) for array in effects]
        is_normal = np.array([_is_normal(term) for term in self._terms], bool)
        self.coordinates = np.concatenate([scalars, *flat_effects]).T
        self.is_free = np.concatenate([is_free, np.repeat(is_normal, sizes)])
        self.blocks = np.repeat(np.arange(len(priors) + len(sizes)), [1] * len(priors) + sizes)
        self.scalar_count = len(priors)

    def evaluate(self, indices: np.ndarray, coordinates: np.ndarray, hypothesis: np.ndarray) -> np.ndarray:
        """Return the log-density for the draws `indices`.

        `coordinates` has shape (draws, coordinates). The other arguments and the result have shape (draws,).
        """
        results = []
        for start in range(0, len(indices), BATCH_SIZE):
            batch = np.resize(np.arange(start, min(start + BATCH_SIZE, len(indices))), BATCH_SIZE)
            results.append(self._value_program(indices[batch], coordinates[batch], hypothesis[batch]))
        return np.nan_to_num(np.concatenate(results)[: len(indices)], nan=-np.inf, neginf=-np.inf)

    def differentiate(self, indices: np.ndarray, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-density and its gradient at a hypothesis value of 0, for `BATCH_SIZE` draws."""
        return self._gradient_program(indices, coordinates, np.zeros(BATCH_SIZE))

    @cached_property
    def _value_program(self) -> BatchProgram:
        return self._compile(self._compute_log_density)

    @cached_property
    def _gradient_program(self) -> BatchProgram:
        return self._compile(jax.value_and_grad(self._compute_log_density))

    def _compile(self, function: Callable[..., PyTree]) -> BatchProgram:
        """Compile `function`, which has the signature of `_compute_log_density`, for a batch of draws."""
        shared = jax.device_put(
            (self._transform, self._problem.rows, self._problem.parameters.prior_parameters)
        )

        def run_batch(by_draw: PyTree, shared: PyTree) -> PyTree:
            return jax.lax.map(lambda draw: function(*draw, *shared), by_draw, batch_size=DRAW_BATCH_SIZE)

        def gather_batch(indices: np.ndarray, coordinates: np.ndarray, hypothesis: np.ndarray) -> PyTree:
            values = {name: np.moveaxis(array[..., indices], -1, 0) for name, array in self._values.items()}
            return coordinates, hypothesis, values

        indices = np.zeros(BATCH_SIZE, int)
        example = gather_batch(indices, self.coordinates[indices], np.zeros(BATCH_SIZE))
        traced = jax.jit(run_batch).trace(example, shared)
        program = cache.get_or_compile(traced)
        return lambda *batch: jax.tree.map(np.asarray, program(gather_batch(*batch), shared))

    def _compute_log_density(
        self,
        coordinates: Array,
        hypothesis: Array,
        values: Values,
        transform: CoordinateTransform,
        rows: ModelArrays,
        prior_parameters: PyTree,
    ) -> Array:
        """Return the log-density of one draw. `coordinates` is a vector, and `hypothesis` a scalar."""
        specification, problem, start = self._specification, self._problem, self.scalar_count
        scalars, log_jacobian, is_valid = transform.compute_scalars(coordinates[:start], hypothesis)
        values = specification.compute_derived_parameters(values | split_scalars(specification, scalars))
        for parameter in specification.parameters:
            if isinstance(parameter, Cutpoints) and parameter.ordered:
                is_valid &= (jnp.diff(values[parameter.name]) > 0).all()

        total, effects = log_jacobian + problem.parameters.log_prior(values, prior_parameters), []
        for term, (effect_count, level_count) in zip(self._terms, self._effect_shapes, strict=True):
            stop = start + effect_count * level_count
            term_effects = coordinates[start:stop].reshape(effect_count, level_count)
            start = stop
            if _is_normal(term):
                if isinstance(term, GroupLevelTerm):
                    multipliers = jnp.where(transform.is_centred, 1.0, term.get_sd(values))
                    term_effects = term_effects * multipliers[:, None]
                    total += level_count * jnp.log(multipliers).sum()
                factor = term.compute_cholesky_factor(values)
                total -= (solve_triangular(factor, term_effects, lower=True) ** 2).sum() / 2
                total -= level_count * jnp.log(jnp.diag(factor)).sum()
            effects.append(term_effects)
        coefficients = jnp.concatenate([np.zeros(0), *specification.compute_coefficient_blocks(values)])
        total += problem.likelihood.log_density(
            values, rows.predictors(coefficients, effects), rows.data
        ).sum()
        return jnp.where(is_valid, total, -jnp.inf)


def _is_normal(term: GroupLevelTerm | LatentTerm) -> bool:
    """Return whether the levels of `term` are independent and identically normal."""
    return not isinstance(term, GroupLevelTerm) or term.level_prior is None


def _get_fixed_parameter_names(specification: ModelSpecification) -> set[str]:
    """Return the parameters of `gr(by, cov, dist)`, which are fixed with their effects, so cancel."""
    return {
        parameter.name
        for term in specification.groups
        if not _is_normal(term)
        for parameter in term.build_parameters(specification.priors)
    }
