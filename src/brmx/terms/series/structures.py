"""The correlation structures of the residuals within one series."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, Values
from brmx.parameters.base import Parameter
from brmx.parameters.correlation import LKJ_NAMES, Correlation, extract_correlations
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import PredictorTerm
from brmx.terms.variables import SummaryVariable


class CorrelationStructure(PredictorTerm, ABC):
    """The parameters and the covariance of an autocorrelation term."""

    @abstractmethod
    def compute_covariance(self, values: Values, length: int) -> Array:
        """Return the (length, length) covariance of the first time points, for a scale of 1."""


@dataclass(frozen=True)
class Arma(CorrelationStructure):
    """Autoregressive and moving-average coefficients."""

    orders: dict[str, int]  # of "ar" and "ma", where they are not zero
    is_bounded: bool

    def get_default_priors(self) -> list[Prior]:
        bounds = (-1.0, 1.0) if self.is_bounded else (None, None)
        return [Prior("", self.predictor.get_prior_key(class_), *bounds) for class_ in self.orders]

    def _get_labels(self, class_: str) -> tuple[str, ...]:
        return tuple(f"{self.predictor.add_suffix(class_)}[{lag + 1}]" for lag in range(self.orders[class_]))

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        return [
            Scalars(
                self.predictor.add_suffix(class_),
                self._get_labels(class_),
                (priors.resolve_scalar(self.predictor.get_prior_key(class_)),) * order,
                np.zeros(order),
                np.full(order, 0.2),
            )
            for class_, order in self.orders.items()
        ]

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        variables = []
        for class_ in self.orders:
            coefficients = values[self.predictor.add_suffix(class_)]
            for label, value in zip(self._get_labels(class_), coefficients, strict=True):
                variables.append(SummaryVariable(label, "autocor", label, value))
        return variables

    def compute_covariance(self, values: Values, length: int) -> Array:
        """Return the stationary covariance, for orders up to 1."""
        ar, ma = (values.get(self.predictor.add_suffix(class_), (0.0,))[0] for class_ in ("ar", "ma"))
        decay = jnp.cumprod(jnp.where(np.arange(length) > 1, ar, 1.0))
        by_lag = jnp.where(np.arange(length) > 0, decay * (1 + ar * ma) * (ar + ma), 1 + 2 * ar * ma + ma**2)
        times = jnp.arange(length)
        return by_lag[abs(times - times[:, None])] / (1 - ar**2)

    def get_coefficients(self, values: Values) -> tuple[Array, Array]:
        """Return `ar` and `ma`, each with a first axis of lags. One of them may have no lags."""
        get_name = self.predictor.add_suffix
        empty = values[get_name(next(iter(self.orders)))][:0]
        return values.get(get_name("ar"), empty), values.get(get_name("ma"), empty)

    def accumulate_innovations(self, values: Values, innovations: Array) -> Array:
        """Return the autoregressive series with these (series, times) innovations, starting from zero."""
        ar, _ = self.get_coefficients(values)
        return _invert_moving_average(-ar, innovations)

    def compute_lagged_terms(self, values: Values, residuals: Array) -> Array:
        """Return what earlier (series, times) residuals add to each mean. Every series starts from zero."""
        ar, ma = self.get_coefficients(values)
        errors = _invert_moving_average(ma, residuals) if len(ma) else residuals
        return (
            residuals - errors + sum(weight * _shift_times(errors, lag) for lag, weight in enumerate(ar, 1))
        )


def _shift_times(by_cell: Array, lag: int) -> Array:
    """Delay (series, times, ...) by `lag` time points, filling with zeros."""
    padding = [(0, 0), (lag, 0)] + [(0, 0)] * (by_cell.ndim - 2)
    return jnp.pad(by_cell, padding)[:, : by_cell.shape[1]]


def _invert_moving_average(ma: Array, residuals: Array) -> Array:
    """Solve e[t] = r[t] - ma . e[t - 1, t - 2, ...] by recursive doubling, since a loop over t is slow."""
    transition = jnp.concatenate([-ma[None], np.eye(len(ma))[:-1]])
    state = residuals[..., None] * np.eye(len(ma))[0]
    for doubling in range((residuals.shape[1] - 1).bit_length()):
        state = state + (_shift_times(state, 2**doubling)[:, :, None] * transition).sum(-1)
        transition = transition @ transition
    return state[..., 0]


@dataclass(frozen=True)
class CompoundSymmetry(CorrelationStructure):
    """One correlation for all pairs of time points."""

    @property
    def name(self) -> str:
        return self.predictor.add_suffix("cosy")

    def get_default_priors(self) -> list[Prior]:
        return [Prior("", self.predictor.get_prior_key("cosy"), 0.0, 1.0)]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        prior, initial_values = priors.resolve_scalar(self.predictor.get_prior_key("cosy")), np.array([0.3])
        return [Scalars(self.name, (self.name,), (prior,), initial_values, initial_values)]

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        return [SummaryVariable(self.name, "autocor", self.name, values[self.name][0])]

    def compute_covariance(self, values: Values, length: int) -> Array:
        return values[self.name] + (1 - values[self.name]) * jnp.eye(length)


@dataclass(frozen=True)
class Unstructured(CorrelationStructure):
    """A separate correlation for each pair of time points."""

    labels: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.predictor.add_suffix("Lcortime")

    def get_default_priors(self) -> list[Prior]:
        return [Prior("lkj(1)", self.predictor.get_prior_key("cortime"))]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        concentration = priors.resolve_number(self.predictor.get_prior_key("cortime"), LKJ_NAMES)
        return [Correlation(self.name, len(self.labels), concentration)]

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        name, variables = self.predictor.add_suffix("cortime"), []
        for indices, value in extract_correlations(values[self.name]).items():
            first, second = (self.labels[index] for index in indices)
            variables.append(
                SummaryVariable(f"{name}__{first}__{second}", "autocor", f"{name}({first},{second})", value)
            )
        return variables

    def compute_covariance(self, values: Values, length: int) -> Array:
        factor = values[self.name][:length]
        return factor @ factor.T
