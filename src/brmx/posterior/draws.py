"""The draws under brms's variable names."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brmx.calls import public_api, validate_probability
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.posterior.container import Posterior
from brmx.posterior.estimates import PROBS, Estimates
from brmx.posterior.independent_prior import get_named_prior_draws
from brmx.terms.capabilities import HasAuxiliaryDraws

type Variables = str | Sequence[str] | None


def compute_log_prior(fit: Posterior) -> np.ndarray:
    """Return `lprior`, the log-density of the parameters' priors in each draw."""
    return np.sum(
        [
            parameter.log_prior(fit.samples.values[parameter.name])
            for parameter in fit.specification.parameters
        ],
        axis=0,
    )


def compute_joint_log_density(fit: Posterior) -> np.ndarray:
    """Return `lp__`. Draws from the prior alone have only `lprior`."""
    samples = fit.samples
    if samples.partial_log_density is None:  # a format 1 file stores `lp` itself
        return samples.statistics["lp"] if "lp" in samples.statistics else compute_log_prior(fit)
    terms = (
        parameter.compute_log_density(samples.values[parameter.name])
        for parameter in fit.specification.parameters
    )
    return sum(terms, samples.partial_log_density)


def get_parameter_draws(fit: Posterior) -> dict[str, np.ndarray]:
    """Return the draws of every parameter, including group effects and latent variables, by name."""
    draws_by_name = {entry.name: entry.value for entry in fit.summary_variables}
    for group_term, effects in zip(fit.specification.groups, fit.samples.effects, strict=True):
        draws_by_name.update(
            zip(group_term.get_effect_names(), (level for effect in effects for level in effect), strict=True)
        )
    for term in fit.specification.terms:
        if isinstance(term, HasAuxiliaryDraws):
            draws_by_name |= term.get_auxiliary_draws(fit.samples.values)
    for latent, draws in zip(fit.specification.latents, fit.samples.latents, strict=True):
        if fit.data is not None:
            draws_by_name |= latent.compute_latent_draws(fit.samples.values, draws, fit.data)
    return draws_by_name


def get_named_draws(fit: Posterior) -> dict[str, np.ndarray]:
    """Return `get_parameter_draws` together with the `prior_*` draws, `lprior` and `lp__`."""
    draws_by_name = get_parameter_draws(fit) | {
        f"prior_{name}": draws for name, draws in get_named_prior_draws(fit).items()
    }
    draws_by_name["lprior"] = compute_log_prior(fit)
    draws_by_name["lp__"] = compute_joint_log_density(fit)
    return draws_by_name


@public_api
def variables(fit: Posterior) -> list[str]:
    """Return the names of all variables in the draws.

    Args:
        fit: A fitted model.
    """
    return list(get_named_draws(fit))


@public_api
def posterior_samples(fit: Posterior, variable: Variables = None, regex: bool = False) -> pd.DataFrame:
    """Return the draws, with a column for each variable and the chains concatenated.

    Args:
        fit: A fitted model.
        variable: A name or a list of names, by default all. "r_g" selects every `r_g[...]`.
        regex: Whether `variable` holds regular expressions.
    """
    draws_by_name = get_named_draws(fit) if variable is None else select_draws(fit, variable, regex)
    return pd.DataFrame(np.array(list(draws_by_name.values())).T, columns=pd.Index(draws_by_name), copy=False)


def select_draws(fit: Posterior, variable: Variables, regex: bool) -> dict[str, np.ndarray]:
    """Return the draws of the variables that match, or by default of those that a summary shows."""
    if variable is None:
        return {entry.name: entry.value for entry in fit.summary_variables if entry.class_ != "Intercept"}
    draws_by_name = get_named_draws(fit)
    patterns = np.ravel(variable).tolist()
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise BrmxError(f"variable must be a name or a list of names, not {variable!r}. See variables().")
    return {
        name: draws_by_name[name]
        for pattern in patterns
        for name in _match_names(pattern, list(draws_by_name), regex)
    }


def _match_names(pattern: str, names: list[str], regex: bool) -> list[str]:
    try:
        expression = re.compile(pattern if regex else rf"^{re.escape(pattern)}(\[|$)")
    except re.error as error:
        raise BrmxError(f"'{pattern}' is not a regular expression: {error}.") from None
    if matches := list(filter(expression.search, names)):
        return matches
    raise make_unknown_name_error("variable", pattern, names)


@public_api
def as_matrix(fit: Posterior, variable: Variables = None, regex: bool = False) -> np.ndarray:
    """Return `posterior_samples` as a (draws, variables) array, whose columns `variables` names.

    Args:
        fit: A fitted model.
        variable: A name or a list of names, by default all. "r_g" selects every `r_g[...]`.
        regex: Whether `variable` holds regular expressions.
    """
    return posterior_samples(fit, variable, regex).to_numpy(copy=True)


@public_api
def as_draws_df(fit: Posterior, variable: Variables = None, regex: bool = False) -> pd.DataFrame:
    """Return `posterior_samples` with the columns `.chain`, `.iteration` and `.draw`, which count from 1.

    Args:
        fit: A fitted model.
        variable: A name or a list of names, by default all. "r_g" selects every `r_g[...]`.
        regex: Whether `variable` holds regular expressions.
    """
    return posterior_samples(fit, variable, regex).assign(**build_draw_counters(fit, np.arange(fit.ndraws)))


def build_draw_counters(fit: Posterior, draw_indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns `.chain`, `.iteration` and `.draw`, from 1, for zero-based `draw_indices`."""
    chain, iteration = np.divmod(draw_indices, fit.settings.kept)
    return {".chain": chain + 1, ".iteration": iteration + 1, ".draw": draw_indices + 1}


@public_api
def prior_draws(fit: Posterior) -> pd.DataFrame:
    """Return the `prior_*` draws without their prefix. Flat priors have none.

    Args:
        fit: A model fitted with `sample_prior="yes"`.
    """
    if fit.settings.sample_prior != "yes":
        raise BrmxError("The fit has no draws from its prior. Refit with sample_prior='yes'.")
    return pd.DataFrame(get_named_prior_draws(fit))


@public_api
def posterior_summary(
    fit: Posterior | pd.DataFrame | ArrayLike,
    variable: Variables = None,
    regex: bool = False,
    probs: Sequence[float] = PROBS,
    robust: bool = False,
) -> pd.DataFrame:
    """Return an estimate, its error and quantiles for each variable.

    Args:
        fit: A fitted model, or an array or table of draws with a column for each variable.
        variable: A name or a list of names, by default all. "r_g" selects every `r_g[...]`.
        regex: Whether `variable` holds regular expressions.
        probs: The probabilities of the quantiles in the summary.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
    """
    if isinstance(fit, Posterior):
        draws_by_name = get_named_draws(fit) if variable is None else select_draws(fit, variable, regex)
        return Estimates(robust, probs).build_table(list(draws_by_name.values()), draws_by_name)
    if np.ndim(fit) not in (1, 2) or not np.size(fit) or variable is not None:
        raise BrmxError("posterior_summary() takes a fit, or else draws by columns and no variable=.")
    frame = pd.DataFrame(fit)
    return Estimates(robust, probs).build_table(frame.to_numpy(float).T, frame.columns)


@public_api
def posterior_interval(
    fit: Posterior | pd.DataFrame | ArrayLike,
    variable: Variables = None,
    regex: bool = False,
    prob: float = 0.95,
) -> pd.DataFrame:
    """Return the central interval of each variable, with columns such as "2.5%" and "97.5%".

    Args:
        fit: A fitted model, or an array or table of draws with a column for each variable.
        variable: A name or a list of names, by default all. "r_g" selects every `r_g[...]`.
        regex: Whether `variable` holds regular expressions.
        prob: The probability mass of the central interval.
    """
    table = posterior_summary(fit, variable, regex, compute_interval_probs(prob)).iloc[:, 2:]
    return table.rename(columns=lambda name: f"{name.removeprefix('Q')}%")


def compute_interval_probs(prob: float) -> tuple[float, float]:
    """Return the probabilities of the two bounds of a central interval with mass `prob`."""
    tail = (1 - validate_probability("prob", prob)) / 2
    return tail, 1 - tail


@public_api
def nobs(fit: Posterior) -> int:
    """Return the number of rows that were fitted.

    Args:
        fit: A fitted model.
    """
    return fit.observations


@public_api
def ngrps(fit: Posterior) -> dict[str, int]:
    """Return the number of levels of each grouping factor.

    Args:
        fit: A fitted model.
    """
    return {term.name: len(term.grouping.levels) for term in fit.specification.groups}
