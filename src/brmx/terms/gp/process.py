"""One Gaussian process: its parameters, and the two ways to turn standard normals into a function."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.design import format_rows
from brmx.design.frames import check_size
from brmx.design.matrix import compute_row_kronecker
from brmx.design.splines.basis import find_unique_points
from brmx.errors import BrmxError, warn
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.parameters.standard import StandardNormals
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Design
from brmx.terms.context import TermContext
from brmx.terms.gp.kernels import compute_correlation_factor, compute_spectral_amplitudes
from brmx.terms.smooth_function import SmoothFunctionTerm
from brmx.terms.variables import SummaryVariable

MAX_EXACT_POINTS = 2000


@dataclass(frozen=True)
class GaussianProcess(SmoothFunctionTerm, ABC):
    """The process of one column of `inputs.by`."""

    by_index: int
    kernel: str
    distance_unit: float  # the distance between inputs that is a length-scale of 1
    length_priors: tuple[str, ...]  # one for all inputs, or one for each
    initial_values: tuple[float, float]  # of sdgp and lscale

    mixes_normals: ClassVar[bool]  # whether a coefficient depends on several standard normals

    @property
    @abstractmethod
    def column_count(self) -> int:
        """The number of design columns."""

    @abstractmethod
    def _build_basis(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the (rows, columns) design, before its multiplication by `by`."""

    @abstractmethod
    def _compute_coefficients(self, length_scales: Array, normals: Array) -> Array:
        """Return the (columns,) coefficients for an sdgp of 1."""

    @property
    def _length_labels(self) -> list[str]:
        if len(self.length_priors) == 1:
            return [self.labels[0]]
        return [self.labels[0] + name for name in self.inputs.names]

    @property
    def _normal_labels(self) -> tuple[str, ...]:
        return tuple(f"{self._get_name('zgp')}[{k + 1}]" for k in range(self.column_count))

    def _get_parameter_values(self, values: Values) -> tuple[Array, Array, Array]:
        """Return the standard deviation, the length-scales and the standard normals."""
        return values[self._get_name("sdgp")], values[self._get_name("lscale")], values[self._get_name("zgp")]

    def _read_weights(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's value of `by`, or NaN if the row lacks an input."""
        return self.inputs.by.build(frame)[:, self.by_index] + 0 * self.inputs.read_points(frame).sum(1)

    def get_default_priors(self) -> list[Prior]:
        get_key = self.predictor.get_prior_key
        length_priors = zip(self._length_labels, self.length_priors, strict=True)
        return [
            Prior("", get_key("lscale"), 0.0),
            *(Prior(prior, get_key("lscale", label)) for label, prior in length_priors),
            Prior(self.predictor.sd_prior, get_key("sdgp"), 0.0),
            Prior("", get_key("sdgp", self.labels[0])),
        ]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        def build_scalars(class_: str, labels: list[str], initial_value: float) -> Scalars:
            return Scalars(
                self._get_name(class_),
                tuple(f"{class_}_{self.predictor.add_prefix(label)}" for label in labels),
                tuple(priors.resolve_scalar(self.predictor.get_prior_key(class_, label)) for label in labels),
                np.full(len(labels), initial_value),
                np.full(len(labels), initial_value),
                is_sd=class_ == "sdgp",
                is_length_scale=class_ == "lscale",
            )

        initial_sd, initial_length_scale = self.initial_values
        return [
            StandardNormals.for_coefficients(self._get_name("gp"), self._normal_labels, self.mixes_normals),
            build_scalars("sdgp", list(self.labels), initial_sd),
            build_scalars("lscale", self._length_labels, initial_length_scale),
        ]

    def compute_derived_parameters(self, values: Values) -> Values:
        sd, length_scales, normals = self._get_parameter_values(values)
        return {self._get_name("gp"): sd * self._compute_coefficients(length_scales, normals)}

    def build_design(self, frame: pd.DataFrame) -> Design:
        check_size(len(frame), self.column_count, self.inputs.call)
        columns = self._build_basis(frame) * self._read_weights(frame)[:, None]
        return Design({self._get_name("gp"): (self.predictor.name, columns)})

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        variables = []
        for class_, labels in (("sdgp", self.labels), ("lscale", self._length_labels)):
            prefixed_labels = map(self.predictor.add_prefix, labels)
            for label, value in zip(prefixed_labels, values[self._get_name(class_)], strict=True):
                variables.append(SummaryVariable(f"{class_}_{label}", class_, f"{class_}({label})", value))
        return variables

    def get_auxiliary_draws(self, values: Values) -> Values:
        return dict(zip(self._normal_labels, values[self._get_name("zgp")], strict=True))


@dataclass(frozen=True)
class HilbertProcess(GaussianProcess):
    """Solin and Särkkä's (2020) approximation: sines on a box, weighted by the spectral density."""

    centre: np.ndarray  # (inputs,), in distance units
    boundary_half_widths: np.ndarray  # (inputs,), in distance units
    basis_count_per_input: int

    mixes_normals = False

    @property
    def column_count(self) -> int:
        return self.basis_count_per_input ** len(self.centre)

    def _build_basis(self, frame: pd.DataFrame) -> np.ndarray:
        centred = self.inputs.read_points(frame) / self.distance_unit - self.centre
        positions = centred / self.boundary_half_widths
        is_outside = (np.abs(positions) > 1).any(1) & (np.abs(self._read_weights(frame)) > 0)
        if is_outside.any():
            warn(
                f"'{self.inputs.call}' does not reach {format_rows(frame, is_outside)}, so it is 0 there and "
                "the intervals are too narrow. Refit with a larger c, and k in proportion."
            )
        orders = np.arange(1, self.basis_count_per_input + 1)
        angles = (positions.clip(-1, 1).T[:, :, None] + 1) * np.pi / 2 * orders
        return reduce(compute_row_kronecker, np.sin(angles)) / np.sqrt(self.boundary_half_widths.prod())

    def _compute_coefficients(self, length_scales: Array, normals: Array) -> Array:
        combinations = product(range(1, self.basis_count_per_input + 1), repeat=len(self.centre))
        orders = np.array(list(combinations))[:, ::-1]  # the first input varies fastest
        length_scales = jnp.broadcast_to(length_scales, self.centre.shape)
        frequencies = orders * np.pi / (2 * self.boundary_half_widths)
        jacobian = jnp.sqrt(length_scales).prod()
        return jacobian * compute_spectral_amplitudes(self.kernel, frequencies * length_scales) * normals


@dataclass(frozen=True)
class ExactProcess(GaussianProcess):
    """The coefficients are the values at the training points. Other points are drawn given those."""

    points: np.ndarray  # (points, inputs)

    mixes_normals = True
    is_linear_in_training = True  # `compute_predictor_terms` acts only on new points

    @property
    def column_count(self) -> int:
        return len(self.points)

    def _find_training_indices(self, points: np.ndarray) -> np.ndarray:
        """Return the index of each of `points` among the training points, or -1."""
        count = self.column_count
        unique_points, inverse_indices = find_unique_points(np.vstack([self.points, points]))
        training_indices = np.full(len(unique_points), -1)
        training_indices[inverse_indices[:count]] = np.arange(count)
        return training_indices[inverse_indices[count:]]

    def _build_basis(self, frame: pd.DataFrame) -> np.ndarray:
        indices = self._find_training_indices(self.inputs.read_points(frame))
        return indices[:, None] == np.arange(self.column_count)

    def _compute_factor(self, points: np.ndarray, length_scales: Array) -> Array:
        scaled_points = (points - self.points[0]) / self.distance_unit / length_scales
        return compute_correlation_factor(self.kernel, scaled_points)

    def _compute_coefficients(self, length_scales: Array, normals: Array) -> Array:
        return self._compute_factor(self.points, length_scales) @ normals

    def draw_new_rows(self, frame: pd.DataFrame, values: Values, rng: np.random.Generator) -> Values:
        points, weights = self.inputs.read_points(frame), self._read_weights(frame)
        is_new = (self._find_training_indices(points) < 0) & (np.abs(weights) > 0)
        if not is_new.any():
            return {}
        new_points, inverse_indices = find_unique_points(points[is_new])
        if len(new_points) > MAX_EXACT_POINTS:
            raise BrmxError(
                f"'{self.inputs.call}' would be drawn jointly at {len(new_points):,} new points, past the "
                f"limit of {MAX_EXACT_POINTS:,}. Predict fewer at a time, or fit an approximate process "
                "with k."
            )
        sd, length_scales, normals = self._get_parameter_values(values)
        # More points only add rows to a Cholesky factor, so the fitted normals keep their meaning.
        normals = np.vstack([normals, rng.standard_normal((len(new_points), normals.shape[1]))])
        all_points = np.vstack([self.points, new_points])
        by_draw = [
            self._compute_factor(all_points, draw_length_scales)[self.column_count :] @ draw_normals
            for draw_length_scales, draw_normals in zip(length_scales.T, normals.T, strict=True)
        ]
        drawn = np.zeros((len(frame), len(by_draw)))
        drawn[is_new] = (np.transpose(by_draw) * sd)[inverse_indices] * weights[is_new, None]
        return {self._get_name("drawn"): drawn}

    def compute_predictor_terms(self, context: TermContext) -> Values:
        key = self._get_name("drawn")
        return {self.predictor.name: context.data[key]} if key in context.data else {}
