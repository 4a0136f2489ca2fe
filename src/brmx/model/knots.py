"""The `knots` argument: user-specified knots of cubic and cyclic splines."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brmx.calls import validate_names
from brmx.errors import BrmxError, warn
from brmx.formula import Call, Formulas, parse
from brmx.formula.arithmetic import evaluate_numbers
from brmx.terms.smooth import SETTINGS
from brmx.terms.smooth_function import Knots, get_input_name

type KnotsLike = Mapping[str, ArrayLike] | str | None


def parse_knots(knots_argument: KnotsLike, formulas: Formulas, frame: pd.DataFrame) -> Knots:
    """Validate knots that are a dict, or R code such as "list(month = c(0.5, 12.5))"."""
    if isinstance(knots_argument, str) and isinstance(call := parse(knots_argument), Call) and not call.args:
        knots_argument = {name: evaluate_numbers(value) for name, value in call.keywords}
    if not isinstance(knots_argument, Mapping | None):
        raise BrmxError("knots must be a dict of numbers by column, as in knots={'month': [0.5, 12.5]}.")
    calls = (call for formula in formulas.by_response.values() for call in formula.iterate_inputs())
    splines = (call for call in calls if isinstance(call, Call) and call.function in SETTINGS)
    inputs = [get_input_name(argument) for spline in splines for argument in spline.args]
    validate_names(
        "column in knots", knots_argument or {}, dict.fromkeys([*inputs, *map(str, frame.columns)])
    )
    knots = {}
    for name, positions in (knots_argument or {}).items():
        values = np.sort(pd.to_numeric(np.ravel(positions), errors="coerce").astype(float))
        if not np.isfinite(values).all() or len(values) < 2 or not np.diff(values).all():
            raise BrmxError(f"The knots of '{name}' must be two or more different finite numbers.")
        if name in inputs:
            knots[name] = tuple(values.tolist())
        else:
            warn(f"The knots of '{name}' have no effect: it is not an input of s() or t2().")
    return knots
