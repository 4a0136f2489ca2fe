"""Build the bases that the arguments of `s()` and `t2()` describe."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from brmx.design.frames import check_size
from brmx.design.splines.basis import PenalisedBasis, find_unique_points
from brmx.design.splines.cubic import build_cubic_basis
from brmx.design.splines.thin_plate import MAX_KNOTS, build_thin_plate_basis, count_unpenalised_functions
from brmx.errors import BrmxError, format_names
from brmx.formula import Call, Expression
from brmx.formula.arithmetic import evaluate_vector
from brmx.terms.arguments import read_positive_integers
from brmx.terms.smooth_function import Knots, get_input_name

THIN_PLATE, CUBIC, CYCLIC = "tp", "cr", "cc"
BASES = '"tp" (thin plate), "cr" (cubic) or "cc" (cyclic cubic)'
DEFAULT_PENALISED_COUNTS = {1: 8, 2: 27, 3: 100}  # of s(), by the number of inputs
SIZE_PER_TENSOR_INPUT = 5
MAX_ORDER = 5


@dataclass(frozen=True)
class Margin:
    """The validated settings of one marginal basis."""

    call: Call
    input_indices: range
    kind: str
    size: int
    order: int

    @classmethod
    def from_arguments(
        cls, call: Call, input_indices: range, kind: object, size: int | None, order: int | None
    ) -> Margin:
        """Validate the arguments `bs`, `k` and `m`, and replace None by their defaults."""
        input_count, is_tensor = len(input_indices), call.function == "t2"
        if kind not in (THIN_PLATE, CUBIC, CYCLIC):
            remedy = " For random effects, write a group term such as (1 | g)." if kind == "re" else ""
            raise BrmxError(f"In '{call}', brmx does not support the basis '{kind}'. Use {BASES}.{remedy}")
        if is_tensor and input_count > 1 and kind == CUBIC:
            kind = THIN_PLATE
        if kind != THIN_PLATE and (input_count > 1 or order not in (None, 2)):
            raise BrmxError(
                f"In '{call}', a cubic spline takes one input and no m. Use bs = \"tp\", or t2() for several."
            )
        order = order or (input_count + 3) // 2
        if not input_count // 2 < order <= MAX_ORDER:
            raise BrmxError(
                f"In '{call}', m must be above half the number of inputs, and {MAX_ORDER} at most."
            )
        unpenalised_count = count_unpenalised_functions(input_count, order)
        if size is None and is_tensor:
            size = SIZE_PER_TENSOR_INPUT**input_count
        elif size is None:
            size = unpenalised_count + DEFAULT_PENALISED_COUNTS[min(input_count, 3)]
        min_size = unpenalised_count + (2 if kind == CYCLIC else 1)
        if not min_size <= size <= MAX_KNOTS:
            raise BrmxError(f"In '{call}', k must be from {min_size} to {MAX_KNOTS:,}, not {size:,}.")
        return cls(call, input_indices, str(kind), size, order)

    def build_basis(self, all_points: np.ndarray, knots: Knots) -> PenalisedBasis:
        """Build the basis from the (rows, inputs) training values of all the call's inputs."""
        points, is_cyclic = all_points[:, self.input_indices], self.kind == CYCLIC
        names = [get_input_name(self.call.args[index]) for index in self.input_indices]
        user_knots = next((knots[name] for name in names if name in knots), ())
        if len(user_knots) == self.size and self.kind != THIN_PLATE:
            return build_cubic_basis(points, np.array(user_knots), is_cyclic)
        if user_knots and (not is_cyclic or len(user_knots) != 2):
            raise BrmxError(
                f"The knots of '{self.call}' do not suit it. bs = \"cr\" takes k = {self.size} of them, "
                '"cc" takes those or the two ends of its period, and "tp" takes none.'
            )
        if user_knots and not user_knots[0] <= points.min() <= points.max() <= user_knots[1]:
            raise BrmxError(
                f"'{names[0]}' runs from {points.min():g} to {points.max():g}, beyond the period that its "
                "knots give. Widen them, or take its remainder with %%."
            )
        unique_points = np.union1d(points, user_knots) if user_knots else find_unique_points(points)[0]
        if len(unique_points) < self.size:
            raise BrmxError(
                f"'{self.call}' needs k = {self.size} different values of {format_names(names)}, but the "
                f"data have {len(unique_points)}. Lower k, or use a plain term."
            )
        if self.kind == THIN_PLATE:
            return build_thin_plate_basis(points, self.size, self.order)
        return build_cubic_basis(points, np.quantile(unique_points, np.linspace(0, 1, self.size)), is_cyclic)


def build_marginal_bases(
    call: Call, arguments: Mapping[str, Expression], points: np.ndarray, knots: Knots
) -> list[PenalisedBasis]:
    """Return the one basis of `s()`, or each marginal basis of `t2()`, for (rows, inputs) `points`."""
    input_count, is_tensor = len(call.args), call.function == "t2"
    dimensions = [1] * input_count if is_tensor else [input_count]
    if "d" in arguments:
        requested = read_positive_integers(call, arguments, "d", len(evaluate_vector(arguments["d"])))
        dimensions = [dimension or 0 for dimension in requested]
        if sum(dimensions) != input_count or not all(dimensions):
            raise BrmxError(
                f"In '{call}', d must share the {input_count} inputs among the margins, as in c(2, 1)."
            )
    margin_count, default_kind = len(dimensions), CUBIC if is_tensor else THIN_PLATE
    kinds = evaluate_vector(arguments["bs"]) if "bs" in arguments else (default_kind,)
    if len(kinds) not in (1, margin_count):
        alternative = f", or {margin_count} of them" if margin_count > 1 else ""
        raise BrmxError(f"In '{call}', bs must name one basis{alternative}.")
    sizes, orders = (read_positive_integers(call, arguments, name, margin_count) for name in ("k", "m"))
    margins = [
        Margin.from_arguments(call, range(start, stop), kinds[j % len(kinds)], sizes[j], orders[j])
        for j, (start, stop) in enumerate(pairwise(accumulate(dimensions, initial=0)))
    ]
    check_size(len(points), prod(margin.size for margin in margins), call)
    return [margin.build_basis(points, knots) for margin in margins]
