"""Gaussian kernel density estimates, with R's default bandwidth."""

import numpy as np

GRID_SIZE = 512


def compute_bandwidth(x: np.ndarray) -> float:
    """Return the bandwidth for the vector `x` by Silverman's rule of thumb, as R's `bw.nrd0` does."""
    with np.errstate(over="ignore"):  # draws from a wide prior can overflow; the quartiles are then used
        sd = x.std(ddof=1) if len(x) > 1 else 0.0
    robust_sd = np.ptp(np.quantile(x, (0.25, 0.75))) / 1.34
    scale = min(sd, robust_sd) or sd or abs(x[0]) or 1.0
    return float(0.9 * scale * len(x) ** -0.2)


def estimate_density_curve(x: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid from `low` to `high`, and the density of the vector `x` on it.

    Kernels are reflected at both ends, so that a bounded quantity gets no mass beyond its bound.
    Both arrays are empty if the interval is empty or `x` has no finite value.
    """
    from scipy.ndimage import gaussian_filter1d

    finite = x[np.isfinite(x)]
    if not (finite.size and low < high):
        return np.zeros(0), np.zeros(0)
    step = (high - low) / GRID_SIZE
    counts = np.histogram((finite - low) / step, GRID_SIZE, (0, GRID_SIZE))[0]
    kernel_sd = np.clip(compute_bandwidth(finite) / step, 1, GRID_SIZE)
    return low + step * np.arange(0.5, GRID_SIZE), gaussian_filter1d(counts / (len(x) * step), kernel_sd)
