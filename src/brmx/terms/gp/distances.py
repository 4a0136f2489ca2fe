"""Statistics of the distances between (points, inputs) arrays, computed without a distance matrix."""

from math import floor, log10

import numpy as np
from scipy.special import gammaincinv

from brmx.formula import Literal

TAIL_MASS = 0.01  # the default prior's mass, at each end, on length-scales that the data cannot identify
MAX_POINTS_WITHOUT_HULL = 2000
BISECTION_STEPS = 60


def compute_max_distance(points: np.ndarray) -> float:
    """Return the largest Euclidean distance between two points."""
    if points.shape[1] == 1:
        return float(np.ptp(points))
    if len(points) > MAX_POINTS_WITHOUT_HULL:
        from scipy.spatial import ConvexHull

        # Qhull's option QJ perturbs the points, so that they may lie in a line or a plane.
        points = points[ConvexHull(points - points.mean(0), qhull_options="QJ").vertices]
    return float(np.sqrt(max(np.square(points - point).sum(1).max() for point in points)))


def _compute_min_distance(unique_points: np.ndarray) -> float:
    if unique_points.shape[1] == 1:
        return float(np.diff(unique_points[:, 0]).min())
    from scipy.spatial import KDTree

    return float(KDTree(unique_points).query(unique_points, k=[2])[0].min())


def format_length_scale_prior(unique_points: np.ndarray) -> str:
    """Return brms's default for sorted points: an inverse gamma that spans their distances."""
    high = compute_max_distance(unique_points)
    low = max(_compute_min_distance(unique_points), TAIL_MASS * high) if high else 0.0
    if high <= 1.001 * low:
        return "normal(0, 0.5)"
    min_shape, max_shape = 1.0, 1e8
    for _ in range(BISECTION_STEPS):  # the ratio of two quantiles decreases with the shape
        shape = np.sqrt(min_shape * max_shape)
        if gammaincinv(shape, 1 - TAIL_MASS) * low < gammaincinv(shape, TAIL_MASS) * high:
            max_shape = shape
        else:
            min_shape = shape
    scale = float(gammaincinv(shape, TAIL_MASS) * high)
    digits = max(6, 3 - floor(log10(scale)))
    return f"inv_gamma({Literal(round(float(shape), 6))}, {Literal(round(scale, digits))})"


def sort_by_maximin_distance(points: np.ndarray) -> np.ndarray:
    """Order the points so that each is as far as possible from all earlier ones."""
    min_squared_distances, order = np.full(len(points), np.inf), []
    for _ in points:
        order.append(min_squared_distances.argmax())
        min_squared_distances = np.minimum(
            min_squared_distances, np.square(points - points[order[-1]]).sum(1)
        )
    return points[order]
