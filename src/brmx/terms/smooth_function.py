"""The base of splines and Gaussian processes, which are functions of some inputs times a `by` variable."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.design import Matrix, Variable, get_column_names
from brmx.design.matrix import BRMS_SPELLING
from brmx.design.variable import read_numeric_column
from brmx.errors import BrmxError
from brmx.formula import Call, Expression, Name, TermList
from brmx.formula.predictor import is_special
from brmx.terms.base import PredictorTerm

type Knots = dict[str, tuple[float, ...]]  # the user's knots, by the name of the input


@dataclass(frozen=True)
class Inputs:
    """The positional arguments and the `by` variable of a call such as `s(x, z, by = f)`."""

    call: Call
    variables: tuple[Variable, ...]
    by: Matrix  # a column for each copy of the function; only an intercept if there is no `by`

    @classmethod
    def from_data(
        cls, call: Call, by: Expression | None, frame: pd.DataFrame, use_contrasts: bool = False
    ) -> Inputs:
        if not call.args:
            raise BrmxError(f"'{call}' has no input. Name a column, as in {call.function}(x).")
        if is_special(tuple(call.children)):
            raise BrmxError(f"In '{call}', no special term can stand inside {call.function}().")
        variables = tuple(
            read_numeric_column(argument, f"in {call.function}()", frame) for argument in call.args
        )
        for variable in variables:
            if np.ptp(variable.evaluate(frame)) == 0:
                raise BrmxError(
                    f"In '{call}', the input '{variable.expression}' is constant. Remove it, or if it is a "
                    "setting, give its name, as in k = 5."
                )
        if len(set(call.args)) < len(call.args):
            raise BrmxError(f"'{call}' has an input twice. Remove one.")
        if by is None:
            return cls(call, variables, Matrix.from_data(TermList(True, (), False), frame))
        by_variable = Variable.from_data(by, frame)
        if len(by_variable.column_labels) > 1 or not (
            by_variable.levels or by_variable.evaluate(frame).any()
        ):
            raise BrmxError(f"In '{call}', by must be a factor, or one column of numbers that are not all 0.")
        terms = TermList(use_contrasts and bool(by_variable.levels), ((by,),), False)
        return cls(call, variables, Matrix.from_data(terms, frame, {by: by_variable}))

    @property
    def names(self) -> list[str]:
        return [str(variable.expression).translate(BRMS_SPELLING) for variable in self.variables]

    @property
    def by_factor(self) -> Variable | None:
        return next((variable for variable in self.by.variables if variable.levels), None)

    @property
    def columns(self) -> list[str]:
        """The names of the data columns that the call reads, with those of the inputs first."""
        return list(get_column_names((*self.variables, *self.by.variables)))

    def format_labels(self, separator: str) -> tuple[str, ...]:
        """Return brms's name for each copy of the function."""
        prefix = self.call.function + "".join(self.names)
        if not self.by.variables:
            return (prefix,)
        names = list(self.by.names)
        if self.by.intercept:
            names[0] = str(self.by.variables[0].expression).translate(BRMS_SPELLING) + names[0]
        return tuple(prefix + separator + name for name in names)

    def read_points(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the (rows, inputs) values of the inputs."""
        return np.column_stack([variable.evaluate(frame) for variable in self.variables])


@dataclass(frozen=True)
class SmoothFunctionTerm(PredictorTerm):
    """One or more copies of a function of `inputs`."""

    inputs: Inputs
    labels: tuple[str, ...]  # of the copies that this term holds

    @property
    def covariate_names(self) -> list[str]:
        return self.inputs.columns

    def _get_name(self, class_: str) -> str:
        """Return the name of this term's parameter of the given class."""
        return f"{class_}_{self.predictor.add_prefix(self.labels[0])}"


def get_input_name(expression: Expression) -> str:
    """Return the key of an input in `Knots`."""
    return expression.name if isinstance(expression, Name) else str(expression)
