"""Build a Gaussian process for each level of `by`, from the arguments of `gp()`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from brmx.design.frames import check_size
from brmx.design.splines.basis import find_unique_points
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Literal
from brmx.formula.arithmetic import evaluate_constant, evaluate_flag, evaluate_numbers
from brmx.terms.arguments import bind_keywords, read_positive_integers
from brmx.terms.base import LinearPredictor, compute_column_rms
from brmx.terms.gp.distances import compute_max_distance, format_length_scale_prior, sort_by_maximin_distance
from brmx.terms.gp.kernels import SMOOTHNESS
from brmx.terms.gp.process import MAX_EXACT_POINTS, ExactProcess, GaussianProcess, HilbertProcess
from brmx.terms.smooth_function import Inputs, Knots

FLAG_NAMES = ("iso", "gr", "cmc", "scale")


def build_gp_terms(
    predictor: LinearPredictor, call: Call, frame: pd.DataFrame, knots: Knots
) -> Iterator[GaussianProcess]:
    """Yield the terms of a call of `gp()`, which takes no `knots`."""
    arguments = bind_keywords(call, "by", "k", "cov", "c", *FLAG_NAMES)
    flags = {name: evaluate_flag(arguments.get(name, Literal(True))) for name in FLAG_NAMES}
    (basis_count,) = read_positive_integers(call, arguments, "k", 1)
    kernel = str(evaluate_constant(arguments.get("cov", Literal("exp_quad"))))
    if kernel not in SMOOTHNESS:
        raise make_unknown_name_error("gp() kernel", kernel, SMOOTHNESS)
    inputs = Inputs.from_data(call, arguments.get("by"), frame, use_contrasts=not flags["cmc"])
    boundary_factors = np.ravel(evaluate_numbers(arguments.get("c", Literal(1.25))))
    is_positive = np.isfinite(boundary_factors) & (boundary_factors > 0)
    if len(boundary_factors) not in (1, len(call.args)) or not is_positive.all():
        raise BrmxError(f"In '{call}', c must be one positive number, or one for each input.")

    all_points, by_columns = inputs.read_points(frame), inputs.by.build(frame).T
    for by_index, (label, weights) in enumerate(zip(inputs.format_labels(""), by_columns, strict=True)):
        rows = weights != 0 if inputs.by_factor else slice(None)
        points = all_points[rows]
        unique_points, _ = find_unique_points(points)
        if len(unique_points) < 2:
            raise BrmxError(
                f"'{call}' has just one point for '{inputs.by.r_names[by_index]}', so it has no "
                "length-scale. Drop that level, or merge it with another."
            )
        if basis_count:
            check_size(len(frame), basis_count ** len(call.args), call)
        elif len(unique_points) > MAX_EXACT_POINTS:
            raise BrmxError(
                f"'{call}' has {len(unique_points):,} different points, past an exact process's limit of "
                f"{MAX_EXACT_POINTS:,}. Approximate it by adding, say, k = 30."
            )
        max_distance = compute_max_distance(unique_points)
        unit = max_distance if flags["scale"] else 1.0
        point_sets = (
            [unique_points] if flags["iso"] else [np.unique(axis)[:, None] for axis in unique_points.T]
        )
        priors = tuple(format_length_scale_prior(point_set / unit) for point_set in point_sets)
        initial_sd = 0.5 * predictor.scale / float(compute_column_rms(weights[rows, None])[0])
        initial_values = (initial_sd, 0.15 * max_distance / unit)
        base_fields = (predictor, inputs, (label,), by_index, kernel, unit, priors, initial_values)
        if basis_count:
            centre = (unique_points if flags["gr"] else points).mean(0) / unit
            half_widths = _compute_half_widths(call, unique_points / unit - centre, boundary_factors)
            yield HilbertProcess(*base_fields, centre, half_widths, basis_count)
        else:
            yield ExactProcess(*base_fields, sort_by_maximin_distance(unique_points))


def _compute_half_widths(call: Call, centred: np.ndarray, boundary_factors: np.ndarray) -> np.ndarray:
    """Return the half-width of the basis's domain along each input, for (points, inputs) `centred`."""
    half_widths = np.resize(boundary_factors, centred.shape[1]) * max(1.0, np.ptp(centred))
    if (np.abs(centred) >= half_widths).any():
        raise BrmxError(
            f"In '{call}', c is so small that the basis does not cover the data. Use 1.25 or more."
        )
    return half_widths
