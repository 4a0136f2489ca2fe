"""Independent draws from the prior, for a fit with `sample_prior="yes"`."""

import numpy as np

from brmx.arrays import Values
from brmx.parameters.scalars import Scalars
from brmx.posterior.container import Posterior
from brmx.terms.variables import SummaryVariable


def draw_prior_values(fit: Posterior, count: int) -> Values:
    """Draw every parameter from its prior. The draws of a flat prior are NaN or infinite."""
    rng = np.random.default_rng(fit.settings.seed)
    with np.errstate(invalid="ignore"):
        values = {
            parameter.name: parameter.draw_from_prior(rng, count)
            for parameter in fit.specification.parameters
        }
        return fit.specification.compute_derived_draws(values)


def get_summary_prior_draws(fit: Posterior) -> list[SummaryVariable]:
    """Return prior draws of the summary variables, except those that depend on a flat prior."""
    if fit.settings.sample_prior != "yes":
        return []
    with np.errstate(invalid="ignore"):
        reported = fit.specification.get_summary_variables(draw_prior_values(fit, fit.ndraws))
    return [entry for entry in reported if np.isfinite(entry.value).all()]


def get_named_prior_draws(fit: Posterior) -> dict[str, np.ndarray]:
    """Return prior draws by brms's names. Variables with the same prior share an entry, such as "b"."""
    shared: dict[str, str] = {}
    for parameter in fit.specification.parameters:
        if isinstance(parameter, Scalars):
            priors = dict(zip(parameter.labels, parameter.priors, strict=True))
            members = [label for label in priors if label.startswith(f"{parameter.name}_")]
            if len({priors[label] for label in members}) == 1:
                shared |= dict.fromkeys(members, parameter.name)
    return {
        f"cor_{entry.group}" if entry.class_ == "cor" else shared.get(entry.name, entry.name): entry.value
        for entry in get_summary_prior_draws(fit)
        if entry.class_ != "b_Intercept" and np.ptp(entry.value) > 0
    }
