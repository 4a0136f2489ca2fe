"""Describe the posterior from which the draws in a file were sampled."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from brmx.errors import BrmxError
from brmx.families.family import Family
from brmx.families.registry import is_built_in
from brmx.formula import parse
from brmx.latent.samples import Samples, Settings
from brmx.model.model import Model
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.prediction.predictions import log_lik
from brmx.storage.codec import compute_digest

PROBE_DRAW_COUNT = 16
PROBE_TOLERANCE = 1e-10  # allows for rounding on another machine


class Provenance(NamedTuple):
    """The values that `file=` compares to decide whether a stored fit satisfies a call."""

    source: dict[str, str]  # from `describe_source`
    custom_families: tuple[str, ...]  # their names
    log_likelihood: np.ndarray | None  # from `probe_log_likelihood`


def compute_provenance(fit: Posterior) -> Provenance:
    names = tuple(family.name for family in find_custom_families(fit.specification))
    source = describe_source(fit, fit.settings, getattr(fit, "other_data", ""))
    return Provenance(source, names, probe_log_likelihood(fit))


def describe_source(model: Model | Posterior, settings: Settings, other_data: str) -> dict[str, str]:
    """Describe all that defines the posterior, except a custom family's code.

    `file=` compares the result with what earlier versions stored, so any change to it causes refits.
    """
    try:
        priors = model.specification.priors.to_frame(("class", "group", "resp", "dpar", "nlpar", "coef"))
    except UnicodeEncodeError as error:  # pandas stores strings as UTF-8
        raise BrmxError(
            f"The name {error.object!a} is not valid Unicode, so the fit cannot be saved. "
            "Rename that level or column, or read the data with the correct encoding."
        ) from None
    families = model.specification.declared_families
    return {
        "formula": str(parse(model.formula)),
        "family": repr(families if model.specification.is_multivariate else families[0]),
        "priors": compute_digest(priors.drop(columns="source").to_numpy()),
        "data": compute_digest(model.data) + other_data,
        "data2 and knots": compute_digest((model.specification.data2, model.specification.knots)),
        "algorithm": settings.algorithm,
        "sample_prior": settings.sample_prior,
    }


def find_custom_families(specification: ModelSpecification) -> list[Family]:
    """Return the families, and components of mixtures, that brmx cannot rebuild from their names."""
    families = _flatten_mixtures(specification.declared_families)
    return [family for family in families if not is_built_in(family)]


def _flatten_mixtures(families: Iterable[Family]) -> Iterator[Family]:
    for family in families:
        yield from _flatten_mixtures(family.components) if family.components else (family,)


def probe_log_likelihood(fit: Posterior) -> np.ndarray | None:
    """Return the total log-likelihood of a few draws, if they depend on a custom family's code.

    A file holds no code, and the source of a function omits what it calls or captures. These values change
    whenever any of that changes the likelihood.
    """
    if fit.data is None or fit.algorithm == "prior" or not find_custom_families(fit.specification):
        return None
    draw_ids = np.linspace(1, fit.ndraws, PROBE_DRAW_COUNT).astype(int)
    return np.nansum(log_lik(fit, draw_ids=draw_ids, seed=0), axis=1)


def matches_log_likelihood(fit: Posterior, provenance: Provenance) -> bool:
    """Return whether the fit's families give the values of `probe_log_likelihood` that the file records."""
    expected, actual = provenance.log_likelihood, probe_log_likelihood(fit)
    if expected is None or actual is None:
        return expected is actual
    return np.allclose(actual, expected, PROBE_TOLERANCE, PROBE_TOLERANCE, equal_nan=True)


def compute_draws_digest(samples: Samples) -> str:
    """Identify a run of the sampler. Group effects are omitted because they can be very large."""
    return compute_digest((sorted(samples.values.items()), sorted(samples.statistics.items())))
