"""Contrasts and bases on plain arrays. This is the only module that calls formulae.

formulae and SciPy are imported inside the functions, because most models need neither and they load slowly.
"""

from typing import Any

import numpy as np
import pandas as pd

CUBIC_DEGREE = 3


def _evaluate_term(formula: str, x: np.ndarray, **constants: Any) -> np.ndarray:
    """Return formulae's design matrix for a formula in `x`. The formula is never the user's text."""
    from formulae import design_matrices

    design = design_matrices(formula, pd.DataFrame({"x": x}), na_action="error", extra_namespace=constants)
    return np.asarray(design.common.design_matrix, dtype=float)


def build_sum_contrasts(count: int) -> np.ndarray:
    """Return R's `contr.sum` for `count` levels, of shape (count, count - 1)."""
    return _evaluate_term("1 + C(x, Sum)", np.arange(count))[:, 1:]


def compute_orthonormal_polynomials(x: np.ndarray, degree: int) -> np.ndarray:
    """Return the polynomials of degree 1 to `degree` that are orthonormal over `x`: (n,) to (n, degree)."""
    return _evaluate_term("0 + poly(x, order)", x, order=degree)


def fit_polynomial_recurrence(x: np.ndarray, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and squared norms of the recurrence that makes polynomials orthonormal over `x`.

    For orthonormal columns q, centre k is <q[k], x q[k]>, and <q[k], x q[k - 1]> is the ratio of two norms.
    """
    mean = x.mean()
    centred = x - mean
    basis = compute_orthonormal_polynomials(centred, degree)
    basis = np.column_stack([np.full(len(x), len(x) ** -0.5), basis])
    norm_ratios = centred @ (basis[:, 1:] * basis[:, :-1])
    return mean + centred @ basis[:, :-1] ** 2, np.cumprod([len(x), *norm_ratios**2])


def evaluate_polynomials(x: np.ndarray, centres: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """Evaluate a fitted recurrence at `x`, (n,) to (n, degree). formulae would need the training data."""
    columns = [np.ones(len(x)), x - centres[0]]
    for order in range(1, len(centres)):
        columns.append((x - centres[order]) * columns[-1] - norms[order] / norms[order - 1] * columns[-2])
    return np.column_stack(columns[1:]) / np.sqrt(norms[1:])


def evaluate_b_splines(x: np.ndarray, knots: np.ndarray, degree: int, intercept: bool) -> np.ndarray:
    """Evaluate B-splines at `x`, (n,) to (n, functions). `knots` includes the two boundary knots."""
    basis = _evaluate_term(
        "0 + bs(x, knots=inner, degree=order, lower_bound=lower, upper_bound=upper, center=False)",
        x,
        inner=knots[1:-1],
        order=degree,
        lower=knots[0],
        upper=knots[-1],
    )
    return basis if intercept else basis[:, 1:]


def evaluate_natural_splines(x: np.ndarray, knots: np.ndarray, intercept: bool) -> np.ndarray:
    """Evaluate natural cubic splines at `x`, (n,) to (n, functions).

    They are cubic B-splines, rotated to have no curvature at the boundary knots and extended linearly.
    """
    from scipy.interpolate import BSpline

    coefficients = np.eye(len(knots) + CUBIC_DEGREE - 1)[:, 0 if intercept else 1 :]
    splines = BSpline(np.pad(knots, CUBIC_DEGREE, mode="edge"), coefficients, CUBIC_DEGREE)
    nearest = np.clip(x, knots[0], knots[-1])
    basis = splines(nearest) + (x - nearest)[:, None] * splines(nearest, nu=1)
    rotation, _ = np.linalg.qr(splines(knots[[0, -1]], nu=2).T, mode="complete")
    return basis @ rotation[:, 2:]
