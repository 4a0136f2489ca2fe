"""`s()` and `t2()`: penalised splines, whose penalised coefficients have the standard deviations `sds`."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from brmx.arrays import Values
from brmx.design.frames import check_size
from brmx.design.matrix import compute_row_kronecker
from brmx.design.splines.mixed import Spline, build_single_spline, build_tensor_spline
from brmx.formula import Call
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.parameters.standard import StandardNormals
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.terms.arguments import bind_keywords
from brmx.terms.base import Design, LinearPredictor, compute_column_rms
from brmx.terms.smooth_bases import build_marginal_bases
from brmx.terms.smooth_function import Inputs, Knots, SmoothFunctionTerm
from brmx.terms.variables import SummaryVariable

SETTINGS = {"s": ("k", "bs", "m", "by"), "t2": ("k", "bs", "m", "d", "by")}


@dataclass(frozen=True)
class Smooth(SmoothFunctionTerm):
    """A spline. The levels of a `by` factor share its basis, and have separate coefficients and `sds`."""

    spline: Spline
    column_scales: np.ndarray  # the root mean square of each of the spline's columns

    @property
    def _unpenalised_names(self) -> list[str]:
        """The names of the unpenalised coefficients, which have the class b."""
        return [f"{label}_{k + 1}" for label in self.labels for k in range(self.spline.unpenalised_count)]

    @property
    def _block_widths(self) -> dict[str, int]:
        """The width of each penalised block, by its label."""
        return {
            self.predictor.add_prefix(f"{label.replace(':', '', 1)}_{number}"): width
            for label in self.labels
            for number, width in enumerate(self.spline.blocks, 1)
        }

    @property
    def _penalised_names(self) -> list[str]:
        return [f"s_{label}[{k + 1}]" for label, width in self._block_widths.items() for k in range(width)]

    @property
    def _sd_key(self) -> Key:
        return self.predictor.get_prior_key("sds", str(self.inputs.call))

    def get_default_priors(self) -> list[Prior]:
        get_key, rows = self.predictor.get_prior_key, []
        if self._unpenalised_names:
            rows += [Prior("", get_key("b", coef)) for coef in ("", *self._unpenalised_names)]
        return [*rows, Prior(self.predictor.sd_prior, get_key("sds"), 0.0), Prior("", self._sd_key)]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        predictor, copy_count, names = self.predictor, len(self.labels), self._unpenalised_names
        block_starts = np.cumsum([self.spline.unpenalised_count, *self.spline.blocks[:-1]])
        unpenalised_scales, *block_scales = np.split(self.column_scales, block_starts)
        unpenalised = Scalars(
            self._get_name("bs"),
            tuple(f"bs_{predictor.add_prefix(coef)}" for coef in names),
            tuple(priors.resolve_scalar(predictor.get_prior_key("b", coef)) for coef in names),
            np.zeros(len(names)),
            np.tile(0.1 * predictor.scale / unpenalised_scales, copy_count),
            is_linear=True,
        )
        initial_sd = np.tile(
            [0.3 * predictor.scale / np.linalg.norm(block) for block in block_scales], copy_count
        )
        sd = Scalars(
            self._get_name("sds"),
            tuple(f"sds_{label}" for label in self._block_widths),
            (priors.resolve_scalar(self._sd_key),) * len(initial_sd),
            initial_sd,
            initial_sd,
            is_sd=True,
        )
        normal_labels = tuple(f"z{name}" for name in self._penalised_names)
        normals = StandardNormals.for_coefficients(self._get_name("s"), normal_labels)
        return [unpenalised, normals, sd] if names else [normals, sd]

    def compute_derived_parameters(self, values: Values) -> Values:
        block_indices = np.repeat(np.arange(len(self._block_widths)), list(self._block_widths.values()))
        sd = values[self._get_name("sds")][block_indices]
        return {self._get_name("s"): sd * values[self._get_name("zs")]}

    def build_design(self, frame: pd.DataFrame) -> Design:
        check_size(len(frame), len(self.labels) * len(self.column_scales), self.inputs.call)
        weights = self.inputs.by.build(frame)[:, -len(self.labels) :]
        basis = self.spline(self.inputs.read_points(frame))
        blocks = np.split(basis, [self.spline.unpenalised_count], axis=1)
        return Design(
            {
                self._get_name(class_): (self.predictor.name, compute_row_kronecker(block, weights))
                for class_, block in zip(("bs", "s"), blocks, strict=True)
                if block.size
            }
        )

    def compute_curve(self, frame: pd.DataFrame, values: Values) -> np.ndarray:
        blocks = self.build_design(frame).columns
        return np.sum([columns @ values[name] for name, (_, columns) in blocks.items()], axis=0)

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        labels = map(self.predictor.add_prefix, self._unpenalised_names)
        unpenalised = zip(labels, values.get(self._get_name("bs"), ()), strict=True)
        sds = zip(self._block_widths, values[self._get_name("sds")], strict=True)
        return [
            *(SummaryVariable(f"bs_{label}", "bs", label, value) for label, value in unpenalised),
            *(SummaryVariable(f"sds_{label}", "sds", f"sds({label})", value) for label, value in sds),
        ]

    def get_auxiliary_draws(self, values: Values) -> Values:
        return dict(zip(self._penalised_names, values[self._get_name("s")], strict=True))


def build_smooth_terms(
    predictor: LinearPredictor, call: Call, frame: pd.DataFrame, knots: Knots
) -> list[Smooth]:
    """Build the term of a call of `s()` or `t2()`."""
    arguments = bind_keywords(call, *SETTINGS[call.function])
    inputs = Inputs.from_data(call, arguments.get("by"), frame)
    # The first level of an ordered factor is the reference, and has no spline.
    first_level = 1 if inputs.by_factor and inputs.by_factor.ordered else 0
    weights = inputs.by.build(frame)[:, first_level]
    # A constant times a varying number is not confounded with the intercept.
    is_centred = inputs.by_factor is not None or bool(np.ptp(weights) == 0)
    margins = build_marginal_bases(call, arguments, inputs.read_points(frame), knots)
    if call.function == "t2":
        spline = build_tensor_spline(margins, is_centred)
    else:
        spline = build_single_spline(margins[0], is_centred, weights)
    columns = reduce(compute_row_kronecker, (margin.columns for margin in margins)) @ spline.transform
    labels = inputs.format_labels(":")[first_level:]
    return [Smooth(predictor, inputs, labels, spline, compute_column_rms(columns * weights[:, None]))]
