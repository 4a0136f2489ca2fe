"""The posterior density of a linear hypothesis at zero, from the model's joint density.

This is Chen's (1994) importance-weighted marginal density estimator. With h the hypothesis value, x all else,
f the joint density, w any density of h and T a bijection of x,

    p(h = 0) = E[w(h) f(0, T(x)) |T'| / f(h, x)].

T shifts each draw along the regression of x on h, so the weights are nearly constant in a normal posterior,
however far away zero is. T and w are fitted to one half of the draws, and the mean is taken over the other.
"""

import numpy as np

from brmx.analysis.joint_density import BATCH_SIZE, JointDensity
from brmx.analysis.linear_form import LinearForm
from brmx.analysis.point_density import DensityEstimate, estimate_log_mean
from brmx.posterior.container import Posterior

MIN_FIT_DRAWS = 200
MIN_SELECTED_DRAWS, MAX_SELECTED_DRAWS = 512, 8192
MAX_ELEMENTS = 10**8  # draws times rows and effects
BIN_PROBABILITIES = np.linspace(0.02, 0.98, 21)
MIN_SLOPE_Z_SCORE = 3.0
TARGET_ERROR = 0.02
MAX_ITERATIONS = 60


def estimate_marginal_density(fit: Posterior, form: LinearForm, draws: np.ndarray) -> DensityEstimate | None:
    """Estimate the density at zero of `draws`, the vector of values of `form`.

    Return None unless the fit has enough MCMC draws and stores the one dataset on which they are conditioned.
    """
    if fit.data is None or fit.algorithm != "sampling" or fit.settings.imputations > 1:
        return None
    if fit.ndraws < MIN_FIT_DRAWS:
        return None
    effect_count = sum(array[..., 0].size for array in (*fit.samples.effects, *fit.samples.latents))
    max_draws = MAX_ELEMENTS // (len(fit.data) + effect_count)
    draw_count = min(fit.ndraws, np.clip(max_draws, MIN_SELECTED_DRAWS, MAX_SELECTED_DRAWS))
    selected = np.linspace(0, fit.ndraws - 1, draw_count).astype(int)
    is_first_half = selected % fit.settings.kept < fit.settings.kept / 2
    train, test = np.flatnonzero(is_first_half), np.flatnonzero(~is_first_half)

    # Centred coordinates suit effects that the data determine well, and non-centred ones the control_h.
    estimates: list[DensityEstimate] = []
    parameterizations = (True, False) if fit.specification.groups else (True,)
    for is_centred in parameterizations:
        with np.errstate(all="ignore"):  # a draw with zero density gives a non-finite error
            joint = JointDensity(fit, form, selected, is_centred)
            estimate = _estimate_density(joint, draws[selected], train, test) if joint.is_supported else None
        if estimate and np.isfinite(estimate.error):
            estimates.append(estimate)
            if estimate.error <= TARGET_ERROR:
                break
    return min(estimates, key=lambda estimate: estimate.error, default=None)


def _estimate_density(
    joint: JointDensity, h: np.ndarray, train: np.ndarray, test: np.ndarray
) -> DensityEstimate | None:
    """Apply the estimator to `h`, of shape (draws,). `train` and `test` are disjoint indices of draws."""
    x, slopes = joint.coordinates, _fit_slopes(joint, h, train)
    edges = np.quantile(h[train], BIN_PROBABILITIES)
    if not (np.diff(edges) > 0).all():
        return None
    log_base = _compute_histogram_log_density(edges, h[test]) - joint.evaluate(test, x[test], h[test])
    if np.isnan(log_base).any() or np.isposinf(log_base).any():  # such as under a constant sd of zero
        return None

    at_zero, zeros = x - h[:, None] * slopes, np.zeros(len(test))
    estimate = estimate_log_mean(log_base + joint.evaluate(test, at_zero[test], zeros))
    if TARGET_ERROR < estimate.error < np.inf:
        transported, log_jacobian = _optimize_transport(joint, at_zero, train)
        improved = estimate_log_mean(log_base + joint.evaluate(test, transported[test], zeros) + log_jacobian)
        estimate = min(estimate, improved, key=lambda candidate: candidate.error)

    # The same estimator must recover the known probability of the bins. It is biased low if w has mass
    # where the conditional density of h has almost none, which the variance of the weights does not show.
    # The estimate is corrected by that discrepancy, and half of the correction counts as error.
    uniforms = np.random.default_rng(0).random(len(test))
    control_h = np.interp(uniforms, np.linspace(0, 1, len(edges)), edges)
    log_joint = joint.evaluate(test, at_zero[test] + control_h[:, None] * slopes, control_h)
    control = estimate_log_mean(log_base + log_joint - _compute_histogram_log_density(edges, control_h))
    discrepancy = control.log_density - np.log(np.mean((edges[0] <= h) & (h <= edges[-1])))
    error = np.linalg.norm([estimate.error, control.error, discrepancy / 2])
    return DensityEstimate(float(estimate.log_density - discrepancy), float(error))


def _fit_slopes(joint: JointDensity, h: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Regress the free coordinates on `h`. The effects' insignificant slopes are set to 0 to limit noise."""
    x, centred = joint.coordinates[train], h[train] - h[train].mean()
    slopes = centred @ x / (centred @ centred)
    is_significant = np.abs(slopes) > MIN_SLOPE_Z_SCORE * x.std(0) / np.linalg.norm(centred)
    is_significant[: joint.scalar_count] = True
    return np.where(joint.is_free & is_significant, slopes, 0.0)


def _compute_histogram_log_density(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the log of the density that gives each bin the same probability."""
    log_densities = np.pad(-np.log(np.diff(edges) * (len(edges) - 1)), 1, constant_values=-np.inf)
    return log_densities[np.searchsorted(edges, points)]


def _optimize_transport(
    joint: JointDensity, at_zero: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, float]:
    """Shift and scale `at_zero` to minimise its KL divergence from the posterior given the hypothesis.

    `at_zero` has shape (draws, coordinates). Return the transported coordinates and the log of the Jacobian.
    This captures non-linear dependence, such as the growth of sigma when a large coefficient is set to zero.
    """
    from scipy.optimize import minimize

    indices = train[np.linspace(0, len(train) - 1, BATCH_SIZE).astype(int)]
    centre, sd = at_zero[indices].mean(0), at_zero[indices].std(0)
    is_free, blocks = joint.is_free, joint.blocks

    def apply_transport(parameters: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        shift = np.where(is_free, parameters[: len(sd)], 0.0)
        log_scales = np.where(is_free, parameters[len(sd) :][blocks], 0.0)
        deviations = (x - centre) * np.exp(log_scales)
        return np.where(is_free, centre + sd * shift + deviations, x), deviations, log_scales.sum()

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        transported, deviations, log_jacobian = apply_transport(parameters, at_zero[indices])
        log_densities, gradients = joint.differentiate(indices, transported)
        if not (np.isfinite(log_densities).all() and np.isfinite(gradients).all()):
            return np.inf, np.zeros_like(parameters)
        shift_gradient = np.where(is_free, sd * gradients.mean(0), 0.0)
        scale_gradient = np.bincount(blocks, np.where(is_free, (gradients * deviations).mean(0) + 1, 0.0))
        gradient = np.concatenate([shift_gradient, scale_gradient])
        return -log_densities.mean() - log_jacobian, -gradient

    start = np.zeros(len(sd) + blocks[-1] + 1)
    result = minimize(
        compute_objective,
        start,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_ITERATIONS, "gtol": 1e-3, "ftol": 0.0},
    )
    transported, _, log_jacobian = apply_transport(result.x, at_zero)
    return transported, log_jacobian
