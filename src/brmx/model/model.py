"""The public `Model`, which is validated and built but not sampled."""

from collections.abc import Mapping
from copy import copy

import pandas as pd

from brmx.design import as_frame
from brmx.fork_guard import validate_not_forked
from brmx.formula import parse_formulas
from brmx.latent.problem import ModelArrays
from brmx.model.construction import (
    FamilyLike,
    apply_priors,
    build_specification,
    convert_counts_to_trials,
    copy_data2,
    resolve_families,
)
from brmx.model.knots import KnotsLike, parse_knots
from brmx.model.row_selection import select_model_rows
from brmx.priors.rows import PriorLike


class Model:
    """A model that is validated and built from the arguments of `brm`, but not sampled.

    Args:
        formula: The model in brms's syntax, such as "y ~ x + (1 | g)", or the result of `bf`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        family: A family or its name, or a list with one for each response. The default is gaussian.
        prior: Priors that override the defaults, as R code, results of `prior`, or a table.
        data2: Matrices that the formula names, as in `gr(g, cov = A)`, with the levels as their index.
        knots: The knots of cubic and cyclic splines, by the name of their input column.
    """

    def __init__(
        self,
        formula: str,
        data: object,
        family: FamilyLike = None,
        prior: PriorLike = None,
        data2: Mapping[str, pd.DataFrame] | None = None,
        knots: KnotsLike = None,
    ) -> None:
        validate_not_forked()
        frame = as_frame(data)
        formulas = parse_formulas(formula, list(frame.columns))
        families = resolve_families(formulas, family)
        formulas = convert_counts_to_trials(formulas, families)
        self.formula = str(formula)
        self.data: pd.DataFrame = select_model_rows(frame, formulas)
        self._default_specification = build_specification(
            formulas, families, self.data, copy_data2(data2), parse_knots(knots, formulas, frame)
        )
        self.specification = apply_priors(self._default_specification, prior, len(self.data))
        self.rows: ModelArrays = self.specification.build_training_arrays(self.data)

    def with_priors(self, prior: PriorLike) -> Model:
        """Return a copy of the model with other priors.

        Args:
            prior: Priors that override the defaults. They replace any that the model was given.
        """
        model = copy(self)
        model.specification = apply_priors(self._default_specification, prior, len(self.data))
        return model

    def numpyro_model(self, observed: bool = True) -> None:
        """Run the model as a NumPyro program. Its sites have brms's names, and the response is "y".

        Args:
            observed: Whether to condition on the response. With False the response is drawn, as
                `numpyro.infer.Predictive` requires.
        """
        from brmx.model.numpyro_model import run_numpyro_model  # imports NumPyro

        run_numpyro_model(self.specification, self.rows, observed)


def default_prior(
    formula: str,
    data: object,
    family: FamilyLike = None,
    data2: Mapping[str, pd.DataFrame] | None = None,
    knots: KnotsLike = None,
) -> pd.DataFrame:
    """Return every prior that the model accepts, with its default. An edited copy is valid as `prior=`.

    Args:
        formula: The model in brms's syntax, such as "y ~ x + (1 | g)", or the result of `bf`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        family: A family or its name, or a list with one for each response. The default is gaussian.
        data2: Matrices that the formula names, as in `gr(g, cov = A)`, with the levels as their index.
        knots: The knots of cubic and cyclic splines, by the name of their input column.
    """
    order = ("resp", "dpar", "nlpar", "class", "group", "coef")
    return Model(formula, data, family, data2=data2, knots=knots).specification.priors.to_frame(order)
