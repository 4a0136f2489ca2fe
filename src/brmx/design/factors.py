"""Formula functions that create a factor, or set its reference level or contrasts."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from brmx.design.contrasts import CONTRASTS
from brmx.design.frames import format_rows
from brmx.design.labels import format_label
from brmx.design.scope import Function, Scope
from brmx.design.values import FACTOR, ORDERED, Value
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Expression, Literal, bind_arguments, evaluate_constant
from brmx.formula.arithmetic import MAX_VECTOR_LENGTH, evaluate_flag, evaluate_numbers, evaluate_vector


def _evaluate_factor(scope: Scope, call: Call) -> Value:
    arguments = bind_arguments(call, "x", "levels", "labels", "ordered", required=1)
    source = arguments["x"]
    value = scope.evaluate_factor(source)
    if "levels" in arguments:
        levels = _evaluate_labels(arguments["levels"])
        if len(set(levels)) < len(levels):
            raise BrmxError(f"'{call}' lists a level twice. Give each once.")
        value = value.with_levels(levels, source)
    if "labels" in arguments:
        if "levels" not in arguments:
            value = scope.apply_training_levels(source, value)
        labels = _evaluate_labels(arguments["labels"])
        if len(labels) != len(value.levels):
            raise BrmxError(f"'{call}' has {len(value.levels)} levels. Give one label for each.")
        # Levels that are given the same label merge.
        value = replace(value, levels=labels).with_levels(tuple(dict.fromkeys(labels)), source)

    # New data may declare their order differently, so the training data decide.
    ordered = call.function.endswith("ordered") or scope.get_or_compute(call, lambda: value.kind == ORDERED)
    if "ordered" in arguments:
        ordered = evaluate_flag(arguments["ordered"])
    return Value(value.data, ORDERED if ordered else FACTOR, value.levels)


def _evaluate_labels(expression: Expression) -> tuple[str, ...]:
    return tuple(map(format_label, evaluate_vector(expression)))


def _evaluate_relevel(scope: Scope, call: Call) -> Value:
    arguments = bind_arguments(call, "x", "ref", required=2)
    value = scope.evaluate_factor(arguments["x"])
    reference = scope.get_or_compute(
        call, lambda: _select_level(call, value.find_used_levels(), arguments["ref"])
    )
    others = tuple(level for level in value.levels if level != reference)
    return replace(value.with_levels((reference, *others), arguments["x"]), kind=FACTOR)


def _select_level(call: Call, levels: tuple[str, ...], choice: Expression) -> str:
    """Return the level that `choice` selects. As in R, text is a label and a number is a 1-based index."""
    selection = evaluate_constant(choice)
    if isinstance(selection, str):
        if selection not in levels:
            raise make_unknown_name_error(f"level in {call}:", selection, levels)
        return selection
    if selection not in range(1, len(levels) + 1):
        raise BrmxError(f"In '{call}', give a level in quotes, or its position from 1 to {len(levels)}.")
    return levels[int(selection) - 1]


def _set_contrasts(scope: Scope, call: Call) -> Value:
    arguments = bind_arguments(call, "object", "contr", "base", required=2)
    value = scope.evaluate_factor(arguments["object"])
    contrast = "contr." + str(arguments["contr"]).strip('"').removeprefix("contr.")
    if contrast not in CONTRASTS:
        raise make_unknown_name_error("contrast", arguments["contr"], CONTRASTS)
    if "base" in arguments and contrast != "contr.treatment":
        raise BrmxError(f"In '{call}', only contr.treatment has a base level. Remove 'base'.")
    choice = arguments.get("base", Literal(1.0))

    def find_base_index() -> int:
        levels = value.find_used_levels()
        return levels.index(_select_level(call, levels, choice))

    return replace(value, contrast=contrast, base=scope.get_or_compute(call, find_base_index))


def _combine_factors(scope: Scope, call: Call) -> Value:
    """Evaluate `interaction()`, with the observed combinations as levels, in R's order."""
    options = bind_arguments(replace(call, args=()), "drop", "sep", "lex.order")
    separator = evaluate_constant(options.get("sep", Literal(".")))
    if not call.args or not isinstance(separator, str):
        raise BrmxError(f"'{call}' needs one or more factors, and text as sep, as in interaction(a, b).")
    factors = [scope.evaluate_factor(argument) for argument in call.args]
    # By default the first factor varies fastest, so it is the last sort key.
    step = 1 if evaluate_flag(options.get("lex.order", Literal(False))) else -1
    is_observed = ~scope.is_missing
    codes = np.column_stack([factor.data[is_observed] for factor in factors]).astype(np.intp)
    cells, cell_indices = np.unique(codes[:, ::step], axis=0, return_inverse=True)
    levels = tuple(
        separator.join(factor.levels[code] for factor, code in zip(factors, cell[::step], strict=True))
        for cell in cells.tolist()
    )
    if len(set(levels)) < len(levels):
        raise BrmxError(f"'{call}' gives two combinations the same label. Choose another sep.")
    data = scope.create_constant(np.nan)
    data[is_observed] = cell_indices
    return Value(data, FACTOR, levels)


def _evaluate_cut(scope: Scope, call: Call) -> Value:
    arguments = bind_arguments(
        call, "x", "breaks", "labels", "include.lowest", "right", "ordered_result", required=2
    )
    x = scope.evaluate_numbers(arguments["x"])
    breaks = scope.get_or_compute(
        call, lambda: _compute_breaks(call, x, evaluate_numbers(arguments["breaks"]))
    )
    includes_lowest = evaluate_flag(arguments.get("include.lowest", Literal(False)))
    is_right_closed = evaluate_flag(arguments.get("right", Literal(True)))
    ordered = evaluate_flag(arguments.get("ordered_result", Literal(False)))

    codes = np.searchsorted(breaks, x, "left" if is_right_closed else "right") - 1.0
    template = "({},{}]" if is_right_closed else "[{},{})"
    labels = [template.format(lower, upper) for lower, upper in pairwise(_format_breaks(breaks))]
    if includes_lowest:
        open_end, interval_index = (breaks[0], 0) if is_right_closed else (breaks[-1], len(labels) - 1)
        codes[x == open_end] = interval_index
        labels[interval_index] = labels[interval_index].replace("(", "[").replace(")", "]")
    is_outside = ~np.isnan(x) & ((codes < 0) | (codes == len(labels)))
    if is_outside.any():
        raise BrmxError(
            f"'{call}' has no interval for {format_rows(scope.frame, is_outside)}. Widen the breaks, "
            "as with -Inf and Inf."
        )
    levels = _evaluate_labels(arguments["labels"]) if "labels" in arguments else tuple(labels)
    if len(set(levels)) != len(labels) or len(levels) != len(labels):
        raise BrmxError(f"'{call}' has {len(labels)} intervals. Give each a distinct label.")
    return Value(np.where(np.isnan(x), np.nan, codes), ORDERED if ordered else FACTOR, levels)


def _compute_breaks(call: Call, x: np.ndarray, argument: np.ndarray) -> np.ndarray:
    """Return sorted breaks. A scalar `argument` gives that many equal intervals, over a range 0.1% wider."""
    breaks = np.sort(argument.ravel())
    if len(breaks) == 1 and 2 <= breaks[0] <= MAX_VECTOR_LENGTH:
        breaks = np.linspace(np.nanmin(x), np.nanmax(x), int(breaks[0]) + 1)
        breaks[[0, -1]] += np.ptp(breaks) * np.array([-1e-3, 1e-3])
    if len(breaks) < 2 or not (breaks[1:] > breaks[:-1]).all():
        raise BrmxError(
            f"'{call}' needs distinct breaks, or a number of intervals from 2 and values that vary."
        )
    return breaks


def _format_breaks(breaks: np.ndarray) -> list[str]:
    """Format `breaks` with the fewest significant digits, from 3, that distinguish them."""
    for digits in range(3, 18):
        texts = [f"{value:.{digits}g}".replace("inf", "Inf") for value in breaks]
        if len(set(texts)) == len(texts):
            break
    return texts


FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("factor", "as.factor", "ordered", "as.ordered"), _evaluate_factor),
    "cut": _evaluate_cut,
    "interaction": _combine_factors,
    "relevel": _evaluate_relevel,
    "C": _set_contrasts,
}
