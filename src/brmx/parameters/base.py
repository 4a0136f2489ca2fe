"""The interface of all parameter types."""

from abc import ABC, abstractmethod

import numpy as np

from brmx.arrays import Array, PyTree, Scalar


class Parameter(ABC):
    """An array of unknowns with one prior.

    Its leading entries may be coefficients of design columns. Those that are also unbounded are
    *free*: the sampler whitens them and adds them to the result of `constrain`.

    Attributes:
        name: The key of its value among the model's values.
        derived_name: If a term derives the columns' coefficients from this parameter, their key.
        is_sd: Whether it holds standard deviations of latent effects.
        is_length_scale: Whether it holds the length-scales of a kernel.
    """

    name: str
    derived_name: str = ""
    is_sd: bool = False
    is_length_scale: bool = False

    @property
    def is_free(self) -> np.ndarray:
        """A mask of shape (columns,), over the design columns that this parameter multiplies."""
        return np.zeros(0, bool)

    def get_coefficients(self, value: Array) -> Array:
        """Return the coefficients, (columns,) or (columns, draws) if `value` has a last axis of draws."""
        return value[: len(self.is_free)]

    @property
    def initial_coefficients(self) -> np.ndarray:
        """Initial values of the free coefficients, of shape (columns,)."""
        return np.zeros(0)

    @property
    @abstractmethod
    def initial_unconstrained(self) -> np.ndarray:
        """An initial value of the unconstrained coordinates, of shape (coordinates,)."""

    @property
    @abstractmethod
    def prior_parameters(self) -> PyTree:
        """The prior's constants. Compiled programs take them as arguments, so they can be shared."""

    @property
    def improper_labels(self) -> tuple[str, ...]:
        """The labels of the entries that have an improper prior."""
        return ()

    @abstractmethod
    def constrain(self, unconstrained: Array, prior_parameters: PyTree) -> tuple[Array, Scalar]:
        """Map `unconstrained`, of shape (coordinates,), to the value and the log Jacobian determinant."""

    @abstractmethod
    def log_kernel(self, value: Array, prior_parameters: PyTree) -> Scalar:
        """Return the prior log-density of one `value`, up to a constant."""

    @abstractmethod
    def log_prior(self, draws: np.ndarray) -> np.ndarray:
        """Return the normalised prior log-density, (draws,), of `draws` with shape (*value, draws)."""

    def compute_log_density(self, draws: np.ndarray) -> np.ndarray:
        """Return this parameter's term of the joint log-density, whether or not `lprior` counts it."""
        return self.log_prior(draws)

    @abstractmethod
    def draw_from_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return `count` draws from the prior, of shape (*value, count)."""

    @abstractmethod
    def sample_site(self) -> Array:
        """Declare the parameter and its prior in a NumPyro model, and return its value."""
