"""Natural and cyclic cubic splines whose coefficients are their values at the knots (Wood, section 5.3)."""

from dataclasses import dataclass

import numpy as np

from brmx.design.splines.basis import PenalisedBasis


@dataclass(frozen=True)
class CubicSpline:
    """A cubic spline basis. Beyond its knots, a natural spline is linear and a cyclic one is periodic."""

    knots: np.ndarray
    curvatures: np.ndarray  # (knots, functions): each function's second derivative at each knot
    inputs = 1

    def __call__(self, points: np.ndarray) -> np.ndarray:
        knots, x, size = self.knots, points[:, 0], self.curvatures.shape[1]
        if size < len(knots):  # the last knot is the first one again
            x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
        left = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
        width = np.diff(knots)[left]
        columns = np.zeros((len(x), size))
        left_weight, right_weight = (knots[left + 1] - x) / width, (x - knots[left]) / width
        for knot, weight in ((left, left_weight), (left + 1, right_weight)):
            columns[np.arange(len(x)), knot % size] += weight
            # Outside, the end knot has no curvature, and the cubic of its neighbour is dropped.
            columns += (width**2 / 6 * (np.maximum(weight, 0) ** 3 - weight))[:, None] * self.curvatures[knot]
        return columns


def build_cubic_basis(points: np.ndarray, knots: np.ndarray, is_cyclic: bool) -> PenalisedBasis:
    """Build the basis for `points`, (rows, 1), and sorted `knots`, (knots,).

    A continuous first derivative relates the curvatures c to the values b: B c = D b, where B is `gram` and
    D is `differences`. The penalty is D' B^-1 D.
    """
    size = len(knots) - 1 if is_cyclic else len(knots)
    gram, differences = np.zeros((2, size, size))
    for left, width in enumerate(np.diff(knots)):
        indices = [left, (left + 1) % size]
        ends = np.ix_(indices, indices)
        gram[ends] += width / 6 * np.array([[2, 1], [1, 2]])
        differences[ends] += np.array([[-1, 1], [1, -1]]) / width
    interior = slice(None) if is_cyclic else slice(1, -1)
    curvatures = np.zeros((size, size))
    curvatures[interior] = np.linalg.solve(gram[interior, interior], differences[interior])
    basis = CubicSpline(knots, curvatures[np.arange(len(knots)) % size])
    null_space = [np.ones(size)] if is_cyclic else [np.ones(size), knots - knots.mean()]
    return PenalisedBasis(basis, basis(points), differences.T @ curvatures, np.column_stack(null_space))
