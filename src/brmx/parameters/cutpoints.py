"""Cutpoints, such as ordinal thresholds, parameterised by the first one and the gaps between them."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, PyTree, Scalar
from brmx.errors import BrmxError, format_names
from brmx.parameters.scalars import Scalars

# Rejection sampling of ordered cutpoints that have different priors.
MAX_BATCH_COUNT = 200
MIN_BATCH_SIZE = 10_000


def compute_cutpoint_centre(points: Array) -> Array:
    """Return a weighted mean of `points`, of shape (n,) or (n, draws), over the first axis.

    The middle points are the most informative about a shift in the predictor, so they have the largest
    weights. Weights that depended on the data would force recompilation.
    """
    ranks = np.arange(1, len(points) + 1)
    weights = ranks * ranks[::-1]
    return weights / weights.sum() @ points


@dataclass(frozen=True)
class Cutpoints(Scalars):
    """A vector of cutpoints.

    If `is_linear`, one free coefficient shifts all of them, and their centre multiplies a design column.
    """

    ordered: bool = True

    def __post_init__(self) -> None:
        if not all(prior.is_unbounded for prior in self.priors):
            raise BrmxError(
                f"The priors of {format_names(self.labels)} cannot be bounded or constant. "
                "Use unbounded priors such as normal()."
            )

    @property
    def is_free(self) -> np.ndarray:
        return np.ones(1 if self.is_linear else 0, bool)

    def get_coefficients(self, value: Array) -> Array:
        return compute_cutpoint_centre(value)[None]

    @property
    def initial_coefficients(self) -> np.ndarray:
        return self.initial_values[: len(self.is_free)]

    @property
    def initial_unconstrained(self) -> np.ndarray:
        gaps = np.diff(self.initial_values) / self.initial_scales[0]
        if self.ordered:
            gaps = np.log(gaps)
        return gaps if self.is_linear else np.append(0.0, gaps)

    @property
    def prior_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """The constants of the scalar priors, and the location and scale of the first cutpoint."""
        return super().prior_parameters, np.array([self.initial_values[0], self.initial_scales[0]])

    def constrain(self, unconstrained: Array, prior_parameters: PyTree) -> tuple[Array, Scalar]:
        location, scale = prior_parameters[1]
        if self.is_linear:
            first, gaps = 0.0, unconstrained
        else:
            first, gaps = location + scale * unconstrained[0], unconstrained[1:]
        is_preceding = np.tri(len(self.priors), len(gaps), -1)
        steps = jnp.exp(gaps) if self.ordered else gaps
        value = first + scale * (is_preceding * steps).sum(1)
        return value, gaps.sum() if self.ordered else 0.0

    def log_kernel(self, value: Array, prior_parameters: PyTree) -> Scalar:
        return super().log_kernel(value, prior_parameters[0])

    def draw_from_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if not self.ordered:
            return super().draw_from_prior(rng, count)
        if len(set(self.priors)) == 1:
            return np.sort(super().draw_from_prior(rng, count), axis=0)
        accepted = np.empty((len(self.priors), 0))
        for _ in range(MAX_BATCH_COUNT):
            draws = super().draw_from_prior(rng, max(count, MIN_BATCH_SIZE))
            is_increasing = (np.diff(draws, axis=0) > 0).all(0)
            accepted = np.hstack([accepted, draws[:, is_increasing]])
            if accepted.shape[1] >= count:
                return accepted[:, :count]
        raise BrmxError(
            f"The priors of {format_names(self.labels)} rarely put them in order. "
            "Give them increasing locations."
        )

    def sample_site(self) -> Array:
        import numpyro
        from numpyro.distributions import ImproperUniform, constraints

        if not self.ordered:
            return super().sample_site()
        distribution = ImproperUniform(constraints.ordered_vector, (), (len(self.priors),))
        value = numpyro.sample(self.name, distribution)
        numpyro.factor(f"{self.name}_prior", self.log_kernel(value, self.prior_parameters))
        return value
