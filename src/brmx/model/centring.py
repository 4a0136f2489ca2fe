"""Sample latent ARMA residuals in centred form, and store their innovations.

An innovation affects all later rows, which the sampler's row-wise preconditioner cannot represent. A residual
affects only one row.
"""

from dataclasses import replace

import numpy as np

from brmx.latent.problem import ModelArrays
from brmx.latent.samples import Samples
from brmx.model.specification import ModelSpecification
from brmx.terms.queries import HasLatentResiduals


def _get_centred_terms(specification: ModelSpecification, rows: ModelArrays) -> dict[int, HasLatentResiduals]:
    """Return the terms by their index among the specification's latent terms.

    A binary response barely identifies its row's residual, so innovations are then better coordinates.
    """
    return {
        index: term
        for index, term in enumerate(specification.latents)
        if isinstance(term, HasLatentResiduals)
        and term.is_sampled_centred
        and len(np.unique(rows.data[term.predictor.qualify_name("y")])) > 2
    }


def centre_latent_series(
    specification: ModelSpecification, rows: ModelArrays, included: np.ndarray | None
) -> ModelArrays:
    """Return rows that select the centred form. The `included` rows share the prior of all residuals."""
    counts = np.ones(len(rows)) if included is None else 1.0 * included
    weights = {
        term.prior_share_key: counts / counts.sum()
        for term in _get_centred_terms(specification, rows).values()
    }
    return replace(rows, data=rows.data | weights)


def restore_innovations(specification: ModelSpecification, rows: ModelArrays, samples: Samples) -> Samples:
    """Convert draws of the centred form to the innovations that a fit stores."""
    latents = list(samples.latents)
    for index, term in _get_centred_terms(specification, rows).items():
        positions = rows.data[term.positions_key]
        latents[index] = term.compute_innovations(samples.values, latents[index][0], positions)[None]
    return replace(samples, latents=tuple(latents))
