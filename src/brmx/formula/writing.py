"""brms's formula functions for Python. They return R text that combines with `+`, as in R."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

from brmx.formula.inspection import get_operands
from brmx.formula.nodes import Call, Expression, Literal
from brmx.formula.parser import parse


class FormulaText(str):
    """The R text of a formula. `+` appends another formula, a modifier or a family."""

    def __add__(self, other: object) -> FormulaText:
        operand = str(other).strip().removeprefix("+").strip()
        is_sum = isinstance(other, FormulaText) and len(get_operands(parse(operand), "+")) > 1
        return FormulaText(f"{self} + ({operand})" if is_sum else f"{self} + {operand}")


def _preserve_keyword_order[**P](function: Callable[P, FormulaText]) -> Callable[P, FormulaText]:
    """Write keywords in the caller's order, because `file=` compares the text with that of a saved fit."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> FormulaText:
        call = parse(function(*args, **kwargs))
        assert isinstance(call, Call)
        values = dict(call.keywords)
        keywords = tuple((name, values[name]) for name in kwargs if name in values)
        return FormulaText(replace(call, keywords=keywords))

    return wrapper


@_preserve_keyword_order
def bf(
    *formulas: str,
    center: bool | None = None,
    nl: bool | None = None,
    autocor: str | None = None,
    family: object = None,
    **parameters: float | str,
) -> FormulaText:
    """Combine one response's formulas and options, as in `bf("y ~ x", "sigma ~ z", nu=4)`.

    Args:
        *formulas: The response's formula, then those of distributional or non-linear parameters.
        center: Whether to centre the predictors of the main formula. By default they are centred.
        nl: Whether the main formula is a non-linear expression. By default it is linear.
        autocor: A one-sided formula of autocorrelation terms, such as "~ ar(time, g)".
        family: The family of this response, as text or as a family object.
        **parameters: Constant values of distributional parameters, by name.

    Returns:
        The R text of the call, which `brm` takes as its formula.
    """
    return _format_call("bf", formulas, parameters, center=center, nl=nl, autocor=autocor, family=family)


@_preserve_keyword_order
def lf(
    *formulas: str, center: bool | None = None, resp: str | None = None, **parameters: float | str
) -> FormulaText:
    """Define linear formulas to add to a `bf`, as in `bf("y ~ x") + lf("sigma ~ z")`.

    Args:
        *formulas: Formulas of distributional or non-linear parameters.
        center: Whether to centre the predictors of these formulas. By default they are centred.
        resp: The response that they belong to. The default is that of the preceding `bf`.
        **parameters: Constant values of distributional parameters, by name.

    Returns:
        The R text of the call.
    """
    return _format_call("lf", formulas, parameters, center=center, resp=resp)


@_preserve_keyword_order
def nlf(*formulas: str, resp: str | None = None, **parameters: float | str) -> FormulaText:
    """Define a non-linear formula to add to a `bf`, as in `nlf("sigma ~ a * x^b", "a + b ~ 1")`.

    Args:
        *formulas: A parameter's non-linear formula, then any linear formulas of its parameters.
        resp: The response that they belong to. The default is that of the preceding `bf`.
        **parameters: Constant values of distributional parameters, by name.

    Returns:
        The R text of the call.
    """
    return _format_call("nlf", formulas, parameters, resp=resp)


def mvbf(*formulas: str, rescor: bool | None = None) -> FormulaText:
    """Combine the formulas of several responses, which is equivalent to adding them.

    Args:
        *formulas: A plain formula or a `bf` for each response.
        rescor: Whether the residuals are correlated. By default they are if the families allow it.

    Returns:
        The R text of the call, which `brm` takes as its formula.
    """
    return _format_call("mvbf", formulas, {}, rescor=rescor)


def set_rescor(rescor: bool = True) -> FormulaText:
    """Set whether the residuals of several responses are correlated.

    Args:
        rescor: Whether to estimate the correlations, which needs all-Gaussian or all-Student responses.

    Returns:
        The R text of the call, to add to a multivariate formula.
    """
    return _format_call("set_rescor", (), {"rescor": rescor})


def set_mecor(mecor: bool = True) -> FormulaText:
    """Set whether the latent values of several `me()` terms are correlated.

    Args:
        mecor: Whether to estimate the correlations.

    Returns:
        The R text of the call, to add to a `bf`.
    """
    return _format_call("set_mecor", (), {"mecor": mecor})


def _format_call(
    function: str, formulas: tuple[str, ...], arguments: Mapping[str, object], **options: object
) -> FormulaText:
    """Return the text of a call with all of `arguments`, then the `options` that are not None."""
    specified_options = {name: value for name, value in options.items() if value is not None}
    keywords = tuple(
        (name, _convert_argument(name, value)) for name, value in {**arguments, **specified_options}.items()
    )
    return FormulaText(Call(function, tuple(map(parse, formulas)), keywords))


def _convert_argument(name: str, value: object) -> Expression:
    if isinstance(value, bool | None):
        return Literal(value)
    return Literal(str(value)) if name == "resp" else parse(str(value))
