"""A hypothesis that is linear in the model's scalar parameters, and its exact prior density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brmx.analysis.point_density import DensityEstimate, estimate_log_mean
from brmx.arrays import Array, Values
from brmx.model.specification import ModelSpecification
from brmx.parameters.cutpoints import Cutpoints
from brmx.parameters.scalars import Scalars
from brmx.posterior.container import Posterior
from brmx.priors.scalar import ScalarPrior

TOLERANCE = 1e-7  # relative to a standard deviation
SOBOL_POINTS = 2**14


class LinearForm(NamedTuple):
    """The difference of a hypothesis's sides is `offset + weights @ stack_scalars(specification, values)`."""

    weights: np.ndarray  # (scalars,)
    offset: float


def get_scalars(specification: ModelSpecification) -> list[Scalars]:
    return [parameter for parameter in specification.parameters if isinstance(parameter, Scalars)]


def get_scalar_priors(specification: ModelSpecification) -> list[ScalarPrior]:
    return [prior for parameter in get_scalars(specification) for prior in parameter.priors]


def stack_scalars(specification: ModelSpecification, values: Values) -> np.ndarray:
    """Return the scalar parameters among `values`, with shape (scalars, draws)."""
    return np.concatenate([values[parameter.name] for parameter in get_scalars(specification)])


def split_scalars(specification: ModelSpecification, stacked: Array) -> Values:
    """Invert `stack_scalars`. `stacked` has shape (scalars, ...)."""
    values, start = {}, 0
    for parameter in get_scalars(specification):
        stop = start + len(parameter.priors)
        values[parameter.name] = stacked[start:stop]
        start = stop
    return values


def find_linear_form(fit: Posterior, evaluate: Callable[[Values], np.ndarray]) -> LinearForm | None:
    """Return the linear form that equals `evaluate` in every draw, if there is one."""
    specification, values = fit.specification, fit.samples.values
    if not get_scalars(specification):
        return None
    scalars, draws = stack_scalars(specification, values), evaluate(values)
    steps = np.where(np.ptp(scalars, axis=1) > 0, scalars.std(1), 0.0)
    # Column k of the perturbed values is the first draw with a step in scalar k.
    first_draw = {name: np.repeat(array[..., :1], len(steps), -1) for name, array in values.items()}
    perturbed = first_draw | split_scalars(specification, scalars[:, :1] + np.diag(steps))
    changes = evaluate(perturbed) - draws[0]
    tolerance = TOLERANCE * draws.std()
    is_involved = np.abs(changes) > tolerance
    if not np.isfinite(changes).all() or not is_involved.any():
        return None
    weights = np.divide(changes, steps, out=np.zeros(len(steps)), where=is_involved)
    offsets = draws - weights @ scalars
    if np.ptp(offsets) > 10 * tolerance:
        return None
    return LinearForm(weights, float(offsets.mean()))


def compute_prior_density(specification: ModelSpecification, form: LinearForm) -> DensityEstimate | None:
    """Return the prior density of `form` at zero, unless the priors of its parameters depend on one another.

    The parameter with the widest prior is solved for, and the others are integrated out on Sobol points.
    """
    is_dependent = [
        prior.shrinkage is not None or (isinstance(parameter, Cutpoints) and parameter.ordered)
        for parameter in get_scalars(specification)
        for prior in parameter.priors
    ]
    indices, all_priors = np.flatnonzero(form.weights), get_scalar_priors(specification)
    if np.array(is_dependent)[indices].any():
        return None
    priors, weights = [all_priors[index] for index in indices], form.weights[indices].tolist()
    widths = np.array([np.ptp(prior.quantile(np.array([0.25, 0.75]))) for prior in priors])
    pivot = int(np.argmax(widths * np.abs(weights)))
    pivot_prior, pivot_weight = priors.pop(pivot), weights.pop(pivot)

    remainder = np.array([form.offset])
    if priors:
        from scipy.stats.qmc import Sobol

        points = Sobol(len(priors), rng=0).random(SOBOL_POINTS).T
        for prior, weight, probabilities in zip(priors, weights, points, strict=True):
            remainder = remainder + weight * prior.quantile(probabilities)
    solution = -remainder / pivot_weight
    for bound in (0.0, pivot_prior.lower, pivot_prior.upper):  # the density can be discontinuous here
        solution[np.abs(solution - bound) <= TOLERANCE**2 * widths[pivot]] = bound
    is_inside = (pivot_prior.lower <= solution) & (solution <= pivot_prior.upper)
    log_densities = np.where(is_inside, pivot_prior.log_density(solution), -np.inf)
    log_densities -= np.log(abs(pivot_weight))
    return estimate_log_mean(log_densities) if priors else DensityEstimate(float(log_densities[0]), 0.0)
