"""Products of `mo()`, `me()` and `mi()` calls with ordinary columns, each of which gets one coefficient."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from brmx.design import Matrix, Variable
from brmx.design.variable import read_numeric_column
from brmx.errors import BrmxError
from brmx.formula import Call, Expression, TermList, bind_arguments
from brmx.formula.predictor import WITH_COEFFICIENT, is_special
from brmx.terms.latent import format_covariate_key
from brmx.terms.measurement import read_me_arguments
from brmx.terms.monotonic import Monotonic


@dataclass(frozen=True)
class Placeholder(Variable):
    """A column of ones that represents a special call in a model matrix."""

    def evaluate(self, frame: pd.DataFrame) -> np.ndarray:
        return np.ones(len(frame))


@dataclass(frozen=True)
class LatentCovariate:
    """A predictor whose true value a latent term provides."""

    variable: Variable
    key: str  # in `TermContext.latent_covariates`
    fill_value: float  # replaces missing values in the training rows

    def read_measurements(self, frame: pd.DataFrame, is_training: bool) -> np.ndarray:
        """Return the (rows,) measured values."""
        x = self.variable.evaluate(frame).ravel()
        return np.nan_to_num(x, nan=self.fill_value) if is_training else x


@dataclass(frozen=True)
class Product:
    """The factors that one coefficient multiplies, besides its column of the model matrix."""

    name: str
    term: tuple[Expression, ...]
    monotonic: tuple[tuple[Monotonic, str], ...]  # each with the label of its simplex
    latent_covariates: tuple[LatentCovariate, ...]

    @property
    def column_count(self) -> int:
        return prod(monotonic.step_count for monotonic, _ in self.monotonic)


def build_products(
    terms: Sequence[tuple[Expression, ...]], imputed: Collection[Expression], frame: pd.DataFrame
) -> tuple[Matrix, tuple[Product, ...]]:
    """Return the model matrix of `terms`, and a product for each column but the intercept.

    `imputed` holds the responses that have `mi()`.
    """
    special_calls = (call for term in terms for call in term if is_special((call,)))
    factors = {call: _build_special_factor(call, imputed, frame) for call in special_calls}
    placeholders = {
        call: Placeholder(call, None, False, (), "", 0, False, factor.variable.state)
        for call, factor in factors.items()
    }
    matrix = Matrix.from_data(TermList(True, tuple(terms), False), frame, placeholders)
    products = []
    simplexes: dict[str | tuple[str, int], tuple[Monotonic, str]] = {}
    for term, submatrix in zip(terms, matrix.split_by_term()[1:], strict=True):
        term_factors = [factors[call] for call in term if call in factors]
        monotonics = [factor for factor in term_factors if isinstance(factor, Monotonic)]
        covariates = tuple(factor for factor in term_factors if isinstance(factor, LatentCovariate))
        for name in submatrix.names:
            labelled = []
            for number, monotonic in enumerate(monotonics, 1):
                simplex_id = monotonic.id or (name, number)
                first, label = simplexes.setdefault(simplex_id, (monotonic, f"{name}{number}"))
                if first.step_count != monotonic.step_count:
                    raise BrmxError(
                        f"The mo() terms with id = {monotonic.id} must have the same number of steps."
                    )
                labelled.append((monotonic, label))
            products.append(Product(name, term, tuple(labelled), covariates))
    return matrix, tuple(products)


def _build_special_factor(
    call: Expression, imputed: Collection[Expression], frame: pd.DataFrame
) -> Monotonic | LatentCovariate:
    if (
        not isinstance(call, Call)
        or call.function not in WITH_COEFFICIENT
        or is_special(tuple(call.children))
    ):
        raise BrmxError(
            f"brmx does not support '{call}' here. Only mo(), me() and mi() can interact, "
            "and no special term can stand inside a function."
        )
    if call.function == "mo":
        return Monotonic.from_data(call, frame)
    x = read_me_arguments(call)[0] if call.function == "me" else bind_arguments(call, "x", required=1)["x"]
    if call.function == "mi" and x not in imputed:
        raise BrmxError(
            f"'{call}' needs a separate model for '{x}'. Add one, as in bf(y ~ mi({x})) + bf({x} | mi() ~ z)."
        )
    variable = read_numeric_column(x, f"in {call.function}()", frame)
    fill_value = float(np.nanmean(variable.evaluate(frame)))
    return LatentCovariate(variable, format_covariate_key(call.function, x), fill_value)
