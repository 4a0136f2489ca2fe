"""Resolve the arguments `resp=` and `nlpar=` of public functions."""

from dataclasses import replace

from brmx.calls import validate_names
from brmx.errors import BrmxError, format_names
from brmx.posterior.container import Posterior
from brmx.terms.base import format_nlpar_name


def select_response[P: Posterior](fit: P, resp: str | None) -> P:
    """Return the fit restricted to the response `resp`, or the whole fit if `resp` is None.

    Call it first in a function that accepts any number of responses and has no `dpar=`:
    `fit = select_response(fit, resp)`.
    """
    if resp is None or (specification := fit.specification.select_response(resp)) is fit.specification:
        return fit
    return replace(fit, specification=specification, criteria={}, file=None)


def select_single_response[P: Posterior](fit: P, resp: str | None, caller: str) -> P:
    """Return the fit restricted to `resp`, for a function that cannot process several responses.

    Call it first: `fit = select_single_response(fit, resp, "loo_pit")`. `caller` is the name of the
    public function, for the error raised when the fit has several responses and `resp` is None.
    """
    fit = select_response(fit, resp)
    if fit.specification.is_multivariate:
        raise BrmxError(
            f"{caller}() needs one response here. "
            f"Pass resp= with one of {format_names(fit.specification.response_labels)}."
        )
    return fit


def select_parameter[P: Posterior, D: str | None](
    fit: P, resp: str | None, dpar: D, nlpar: str | None, caller: str
) -> tuple[P, D | str]:
    """Return the fit restricted to `resp`, and the `dpar` that `dpar=` and `nlpar=` select.

    Call it first in a function that has `dpar=`:
    `fit, dpar = select_parameter(fit, resp, dpar, nlpar, "fitted")`. `nlpar` overrides `dpar`. Any
    parameter other than `mu` requires a single response. A function that always requires one calls
    `select_single_response` first, then this function with `resp=None`.
    """
    if nlpar or dpar not in (None, "mu"):
        fit = select_single_response(fit, resp, caller)
    else:
        fit = select_response(fit, resp)
    if nlpar is None:
        return fit, dpar
    validate_names("non-linear parameter", [nlpar], fit.specification.nlpars)
    return fit, format_nlpar_name(nlpar)
