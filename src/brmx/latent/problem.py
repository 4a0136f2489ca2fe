"""A model as inference sees it: a linear design, latent priors, parameters and a density for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from brmx.arrays import Array, PyTree, Values
from brmx.latent.priors import LatentPrior

# The entry of `ModelArrays.data` over which a row density smooths its non-differentiable point.
SMOOTHING_WIDTH_KEY = "smoothing_width"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RandomEffectDesign:
    """The design of effects that vary over one set of levels. The tuples have an entry for each effect."""

    index: Array  # each row's level: (rows,), or (rows, members) under multiple membership
    columns: tuple[Array | None, ...]  # shaped like `index`; None stands for ones
    predictors: tuple[int, ...] = field(metadata={"static": True})

    @property
    def has_members(self) -> bool:
        return self.index.ndim == 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelArrays:
    """Everything that a model reads from its data. Rows are the first axis of every array."""

    columns: tuple[Array, ...]  # a (rows, coefficients) matrix for each predictor
    offsets: tuple[Array | None, ...]
    factors: tuple[RandomEffectDesign, ...]
    data: Values
    drawn: Values = field(default_factory=dict)  # after a fit: data with a last axis of draws

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, indices: Array | slice) -> ModelArrays:
        return jax.tree.map(lambda array: array[indices], self)

    def predictors(self, coefficients: Array, effects: Sequence[Array]) -> list[Array]:
        """Return the linear predictors, given (coefficients,) and each factor's (effects, levels).

        Both may have a last axis of draws, which the (rows,) predictors then have too.
        """
        result, start = [], 0
        for matrix, offset in zip(self.columns, self.offsets, strict=True):
            predictor = matrix @ coefficients[start : start + matrix.shape[1]]
            result.append(predictor if offset is None else (predictor.T + offset).T)
            start += matrix.shape[1]
        for factor, by_level in zip(self.factors, effects, strict=True):
            for target, column, effect in zip(factor.predictors, factor.columns, by_level, strict=True):
                by_row = effect[factor.index]
                by_row = by_row if column is None else (by_row.T * column.T).T
                result[target] += by_row.sum(1) if factor.has_members else by_row
        return result


class Hyperparameters(NamedTuple):
    """What follows from the hyperparameters, which are all parameters that are not whitened."""

    values: Values
    log_jacobian: Array
    coefficients: Array  # of the design's columns, while all free coefficients are zero
    # Their derivative in the free ones: None for the identity, a vector for a diagonal, or a matrix.
    coefficient_jacobian: Array | None
    scales: tuple[Array, ...]  # for each factor, L such that a level's effects have the covariance L L'
    precision: Array  # a multiplier of every row's information, such as 1 / sigma^2
    degrees_of_freedom: tuple[Array | None, ...]  # for each factor; None unless its levels are Student-t

    def compute_coefficients(self, free: Array) -> Array:
        jacobian = self.coefficient_jacobian
        if jacobian is None:
            return self.coefficients + free
        return self.coefficients + (jacobian * free if jacobian.ndim == 1 else jacobian @ free)

    def build_jacobian_matrix(self, is_free: Array) -> Array:
        """Return `coefficient_jacobian` as (coefficients, coefficients), given a float mask."""
        jacobian = is_free if self.coefficient_jacobian is None else self.coefficient_jacobian
        return jacobian if jacobian.ndim == 2 else jacobian * np.eye(len(jacobian))

    @property
    def jacobian_norms(self) -> Array:
        """The norm of each column of `coefficient_jacobian`."""
        jacobian = self.coefficient_jacobian
        assert jacobian is not None
        return jacobian if jacobian.ndim == 1 else ((jacobian**2).sum(0) + 1e-300) ** 0.5


@dataclass(frozen=True)
class ParameterSpace:
    """The hyperparameters and the coefficients.

    The functions take `prior_parameters` as an argument, so that one compiled program serves all priors
    that differ only in their numbers.
    """

    prior_parameters: PyTree
    constrain: Callable[[Array, PyTree], Hyperparameters]  # of the unconstrained hyperparameters
    insert_coefficients: Callable[[Values, Array], Values]  # adds free ones to `Hyperparameters.values`
    log_prior: Callable[[Values, PyTree], Array]  # of everything but the factors' effects
    initial_hyperparameters: np.ndarray
    initial_coefficients: np.ndarray
    is_log_sd: np.ndarray  # (hyperparameters,): of group effects
    is_log_length_scale: np.ndarray  # (hyperparameters,)
    is_free: np.ndarray  # (coefficients,): unbounded, so that they can be whitened
    has_coefficient_jacobian: bool
    mixed_coefficient_count: int  # how many depend on several free ones; with any, the Jacobian is a matrix


class GaussianRows(NamedTuple):
    """Rows with the density Normal(response | predictor, 1 / sqrt(precision * weight)) ** power."""

    response: np.ndarray
    weight: np.ndarray
    power: np.ndarray
    log_constant: np.ndarray  # what depends on neither the predictor nor the precision


@dataclass(frozen=True)
class RowLikelihood:
    """The log-density of each row, and the properties that inference can exploit."""

    log_density: Callable[[Values, list[Array], Values], Array]  # of (values, predictors, data)
    predictor_scales: tuple[float, ...]  # how far each predictor can plausibly vary
    couples_rows: bool  # whether a row's density reads other rows
    has_nonlinear_terms: bool  # whether hyperparameters, such as thresholds, shift rows beside the design
    has_precision: bool  # whether `Hyperparameters.precision` varies
    supports_smoothing: bool  # whether `log_density` reads SMOOTHING_WIDTH_KEY
    censoring_indicators: tuple[str, ...]  # entries of the data that may be omitted where they are zero
    convert_to_gaussian: Callable[[Values], GaussianRows] | None  # if the rows are exactly Gaussian


class LatentFactor(NamedTuple):
    """The levels and the prior of the effects in one `RandomEffectDesign`."""

    level_count: int
    prior: LatentPrior


@dataclass(frozen=True)
class LatentGaussianProblem:
    """A posterior over hyperparameters, coefficients and conditionally normal effects."""

    rows: ModelArrays
    factors: tuple[LatentFactor, ...]
    group_factor_count: int  # the other factors, which come last, hold unknowns of single rows
    parameters: ParameterSpace
    likelihood: RowLikelihood
    included: np.ndarray | None = None  # a mask of the rows that count, if not all do
