"""`mo(x)`: an ordered predictor whose effect is monotonic."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.design import Variable, format_rows
from brmx.errors import BrmxError
from brmx.formula import Call, bind_arguments
from brmx.terms.arguments import NULL_LITERALS

MAX_STEPS = 200


@dataclass(frozen=True)
class Monotonic:
    """The variable of one `mo()` call, with its range in the training data."""

    variable: Variable
    min_value: float
    step_count: int
    id: str | None  # calls with the same id share their simplex

    @classmethod
    def from_data(cls, call: Call, frame: pd.DataFrame) -> Monotonic:
        arguments = bind_arguments(call, "x", "id", required=1)
        variable = Variable.from_data(arguments["x"], frame)
        x = variable.evaluate(frame)
        if x.ndim > 1 or (variable.levels is not None and not variable.ordered) or (x % 1).any():
            raise BrmxError(
                f"In '{call}', '{variable.expression}' must hold whole numbers or be an ordered Categorical, "
                "as in pd.Categorical(x, categories=[...], ordered=True)."
            )
        if not 1 <= np.ptp(x) <= MAX_STEPS:
            raise BrmxError(
                f"'{call}' must have 1 to {MAX_STEPS} steps, but has {np.ptp(x):g}. Recode it, or use s()."
            )
        has_id = "id" in arguments and arguments["id"] not in NULL_LITERALS
        return cls(variable, float(x.min()), int(np.ptp(x)), str(arguments["id"]) if has_id else None)

    def build_step_indicators(self, frame: pd.DataFrame) -> np.ndarray:
        """Return a (rows, steps) matrix, with a 1 for each step at or below the row's value."""
        x = self.variable.evaluate(frame) - self.min_value
        if (is_invalid := (x < 0) | (x > self.step_count) | (x % 1 > 0)).any():
            raise BrmxError(
                f"mo({self.variable.expression}) was fitted to whole numbers from {self.min_value:g} to "
                f"{self.min_value + self.step_count:g}, but has other values in "
                f"{format_rows(frame, is_invalid)}."
            )
        return np.clip(x[:, None] - np.arange(self.step_count), 0, 1)
