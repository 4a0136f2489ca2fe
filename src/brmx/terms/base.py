"""The core interface of a term, and the linear predictor that most terms belong to."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from brmx.arrays import Values
from brmx.parameters.base import Parameter
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.terms.variables import SummaryVariable


def add_response_suffix(name: str, resp: str) -> str:
    """Append the response's label to `name`. A model with one response has the empty label."""
    return f"{name}_{resp}" if resp else name


def format_nlpar_name(nlpar: str) -> str:
    """Return a name for a non-linear parameter that cannot equal that of a family's parameter."""
    return f"nlpar {nlpar}"


@dataclass(frozen=True)
class LinearPredictor:
    """The identity of a linear predictor, with the defaults that its terms share."""

    dpar: str  # the parameter that it predicts
    intercept_prior: str
    sd_prior: str
    initial_location: float  # a typical value of the predictor
    scale: float  # a plausible standard deviation of the predictor
    resp: str = ""
    is_nlpar: bool = False  # whether `dpar` belongs to a non-linear formula, not to the family
    latent_name: str = ""  # set if the predictor is only an input of another term

    @property
    def parameter(self) -> str:
        return format_nlpar_name(self.dpar) if self.is_nlpar else self.dpar

    @property
    def name(self) -> str:
        """An identifier that is unique in the model."""
        if self.latent_name:
            return self.qualify_name(f"{self.latent_name} of {self.parameter}")
        return self.qualify_name(self.parameter)

    def qualify_name(self, name: str) -> str:
        """Append the label of this predictor's response to `name`."""
        return add_response_suffix(name, self.resp)

    def get_data_key(self, name: str) -> str:
        """Return a key of `Design.data` that no term of another predictor can have."""
        return f"{name}#{self.name}"

    def get_prior_key(self, class_: str, coef: str = "", group: str = "") -> Key:
        """Return the key of a row of the prior table that belongs to this predictor."""
        if self.is_nlpar:
            return Key(class_, coef, group, self.resp, "", self.dpar)
        return Key(class_, coef, group, self.resp, "" if self.dpar == "mu" else self.dpar, "")

    @property
    def _affix(self) -> str:
        key = self.get_prior_key("")
        return "_".join(filter(None, (key.dpar, key.resp, key.nlpar)))

    def add_prefix(self, name: str) -> str:
        """Return brms's name for a coefficient of this predictor, such as `sigma_x`."""
        return f"{self._affix}_{name}" if self._affix else name

    def add_suffix(self, name: str, separator: str = "_") -> str:
        """Return brms's name for a parameter of this predictor, such as `Intercept_sigma`."""
        return f"{name}{separator}{self._affix}" if self._affix else name


@dataclass(frozen=True)
class Design:
    """The arrays that a term reads from a data frame. Each has a first axis of rows."""

    # By the name of a linear parameter: the name of its predictor, and its (rows, coefficients) matrix.
    columns: dict[str, tuple[str, np.ndarray]] = field(default_factory=dict)
    offsets: dict[str, np.ndarray] = field(default_factory=dict)  # by the name of the predictor
    data: dict[str, np.ndarray] = field(default_factory=dict)  # for `TermContext.data`


class Term:
    """A part of a model. It stores all that it needs from the training data, so it applies to any rows.

    These four methods suffice for a term that is linear in its design columns. Any other behaviour is a
    protocol in `capabilities.py`.
    """

    @property
    def response(self) -> str:
        """The label of the term's response, or "" if all responses share the term."""
        return ""

    def get_default_priors(self) -> list[Prior]:
        """Return the term's rows of the default prior table."""
        return []

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        """Return the term's parameters. Linear ones come in the order of their design columns."""
        return []

    def build_design(self, frame: pd.DataFrame) -> Design:
        """Return the term's design columns, offsets and other data for the rows of `frame`."""
        return Design()

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        """Return what summaries and convergence checks cover. `values` may have a last axis of draws."""
        return []


@dataclass(frozen=True)
class PredictorTerm(Term):
    """A term of one linear predictor."""

    predictor: LinearPredictor

    @property
    def response(self) -> str:
        return self.predictor.resp


def compute_column_rms(matrix: np.ndarray) -> np.ndarray:
    """Return the root mean square of each column of (rows, columns), or 1 for a column of zeros."""
    rms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix) / len(matrix))
    return np.where(rms > 0, rms, 1.0)
