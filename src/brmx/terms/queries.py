"""The capabilities through which model checks and analyses find the terms that they apply to.

They do not affect the density. The capabilities that do are in `capabilities.py`.
"""

from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.design import Matrix, Variable
from brmx.parameters.base import Parameter
from brmx.priors.table import PriorTable
from brmx.terms.base import Design, LinearPredictor, Term
from brmx.terms.capabilities import CouplesRows
from brmx.terms.smooth_function import Inputs
from brmx.terms.variables import SummaryVariable


class InPredictor(Protocol):
    """The members that the protocols below share."""

    @property
    def predictor(self) -> LinearPredictor: ...

    @property
    def response(self) -> str: ...

    def build_parameters(self, priors: PriorTable) -> list[Parameter]: ...

    def build_design(self, frame: pd.DataFrame) -> Design: ...


@runtime_checkable
class HasConstantDpar(Protocol):
    """The term is a parameter of the family that has no formula."""

    @property
    def dpar(self) -> str: ...

    @property
    def name(self) -> str: ...

    def share_between_responses(self) -> Term:
        """Return the term that serves all responses."""


@runtime_checkable
class HasPopulationCoefficients(InPredictor, Protocol):
    """Each coefficient of the parameter `name` acts only through its column of `matrix`, less `means`."""

    @property
    def name(self) -> str: ...

    @property
    def matrix(self) -> Matrix: ...

    @property
    def means(self) -> np.ndarray | None: ...

    @property
    def has_external_intercept(self) -> bool: ...

    @property
    def slopes(self) -> tuple[str, ...]: ...

    def rename_coefficients(self, names: tuple[str, ...]) -> Term:
        """Return the term with these names for the columns of `matrix`."""

    def get_intercept_variables(self, centred: Array, values: Values) -> list[SummaryVariable]:
        """Return the intercept of the original design, and the `centred` one."""


@runtime_checkable
class HasStepCoefficients(Protocol):
    """Each coefficient of the parameter `name` is distributed over several design columns."""

    @property
    def name(self) -> str: ...

    def compute_generic_step_sizes(self) -> list[np.ndarray]:
        """Return each coefficient's column weights at an irregular point of the parameter space."""


@runtime_checkable
class HasThresholds(InPredictor, Protocol):
    @property
    def ordered(self) -> bool: ...

    @property
    def equidistant(self) -> bool: ...

    @property
    def threshold_counts(self) -> list[int]:
        """The number of thresholds in each set."""


@runtime_checkable
class HasThresholdCoefficients(InPredictor, Protocol):
    """Each column has a separate coefficient at each threshold."""

    @property
    def coefficients_per_column(self) -> int: ...


@runtime_checkable
class ImputesResponse(Protocol):
    """The term's latent values determine unknown values of the response `variable`."""

    @property
    def resp(self) -> str: ...

    @property
    def variable(self) -> Variable: ...

    def find_unknown_rows(self, data: Values) -> np.ndarray:
        """Return a (rows,) mask of the rows whose response is estimated."""

    def compute_latents(self, values: Values, data: Values, y: np.ndarray) -> np.ndarray:
        """Return the latent values that give the response `y`. Both are (rows, draws)."""


@runtime_checkable
class HasJointLikelihood(Protocol):
    """A row's pointwise likelihood is conditional on all other rows, so their product is not the joint."""

    def condition_on_earlier_rows(self, arguments: Values) -> Values:
        """Return each row's family parameters given earlier rows, whose densities do give the joint."""


@runtime_checkable
class HasLatentResiduals(CouplesRows, Protocol):
    """The term's latent values are the innovations of autocorrelated residuals."""

    @property
    def is_sampled_centred(self) -> bool:
        """Whether the sampler can use the residuals as coordinates, in place of the innovations."""

    @property
    def prior_share_key(self) -> str:
        """The key of each row's share of the residuals' log-prior. Rows that have it use the centred form."""

    def compute_innovations(self, values: Values, residuals: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the innovations of `residuals`. Both are (rows, draws)."""

    def compute_fitted_residuals(
        self, values: Values, innovations: np.ndarray, frame: pd.DataFrame
    ) -> np.ndarray:
        """Return the training rows' residuals from their `innovations`. Both are (rows, draws)."""


@runtime_checkable
class HasCurve(InPredictor, Protocol):
    """The term is a function of `inputs` that `conditional_smooths` can show by itself."""

    @property
    def inputs(self) -> Inputs: ...

    def compute_curve(self, frame: pd.DataFrame, values: Values) -> np.ndarray:
        """Return the (rows, draws) values that the term adds to its linear predictor."""


@runtime_checkable
class CanBeObsolete(Protocol):
    @property
    def is_obsolete(self) -> bool:
        """Whether the formula that built this stored term now describes another model."""
