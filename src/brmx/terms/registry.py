"""The registry of terms that are written in a formula as one function call, such as `s(x)`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import pandas as pd

from brmx.design.labels import make_labels_unique
from brmx.errors import warn
from brmx.formula import Call
from brmx.formula.predictor import register_special_function
from brmx.terms.base import LinearPredictor, Term
from brmx.terms.gp.building import build_gp_terms
from brmx.terms.smooth import build_smooth_terms
from brmx.terms.smooth_function import Knots, SmoothFunctionTerm

type TermBuilder = Callable[[LinearPredictor, Call, pd.DataFrame, Knots], Iterable[Term]]

TERM_BUILDERS: dict[str, TermBuilder] = {}


def register_term(function_name: str, builder: TermBuilder) -> None:
    """Make `function_name(...)` a term of formulas.

    Args:
        function_name: The function's name in a formula.
        builder: A function that returns the terms of one call. It receives the linear predictor, the call,
            the training data and the user's `knots`.
    """
    TERM_BUILDERS[function_name] = builder
    register_special_function(function_name)


register_term("s", build_smooth_terms)
register_term("t2", build_smooth_terms)
register_term("gp", build_gp_terms)


def build_registered_terms(
    predictor: LinearPredictor, calls: Iterable[Call], frame: pd.DataFrame, knots: Knots
) -> Iterator[Term]:
    """Yield the terms of `calls`, whose functions must be registered."""
    used_labels: list[str] = []
    for call in calls:
        for term in TERM_BUILDERS[call.function](predictor, call, frame, knots):
            yield (
                _make_term_labels_unique(term, used_labels) if isinstance(term, SmoothFunctionTerm) else term
            )


def _make_term_labels_unique(term: SmoothFunctionTerm, used_labels: list[str]) -> SmoothFunctionTerm:
    """Return `term` with labels that are not in `used_labels`, and append them to that list.

    Labels omit a call's settings, so `s(x, k = 5)` and `s(x, k = 9)` would have the same one.
    """
    plain_labels = [label.replace(":", "", 1) for label in term.labels]
    unique_labels = make_labels_unique(plain_labels, used_labels)
    used_labels += unique_labels
    labels = tuple(
        label + unique.removeprefix(plain)
        for label, plain, unique in zip(term.labels, plain_labels, unique_labels, strict=True)
    )
    if labels != term.labels:
        warn(
            f"Two terms would be named '{plain_labels[0]}', so the later one, {term.inputs.call}, is "
            f"'{unique_labels[0]}'."
        )
    return replace(term, labels=labels)
