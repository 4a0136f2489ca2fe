"""Rank and weigh fits of the same rows by how well they predict."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax

from brmx.calls import public_api, validate_integer, validate_names
from brmx.comparison.criteria import PREDICTIVE_CRITERIA
from brmx.comparison.elpd import compute_response_fingerprint, compute_standard_error
from brmx.comparison.r_squared import compute_bootstrap_means
from brmx.design.labels import make_labels_unique
from brmx.errors import BrmxError, format_names, warn
from brmx.formula import parse
from brmx.posterior.container import Posterior

if TYPE_CHECKING:
    from brmx.posterior.from_arviz import ELPDData

BOOTSTRAP_DRAWS = 1000


@public_api
def loo_compare(
    *fits: Posterior | ELPDData, criterion: str = "loo", **named: Posterior | ELPDData
) -> pd.DataFrame:
    """Return a table that ranks fits by their expected log predictive density, best first.

    The column `unreliable` marks each difference that depends on an unreliable score.

    Args:
        *fits: Fits of the same rows, or results of `loo`, `waic` or `kfold`. Fits are labelled by formula.
        criterion: "loo", "waic" or "kfold". A fit's stored result is used, and a missing one is computed.
        **named: Further fits or results, labelled by their keywords.
    """
    results = _collect_results("loo_compare", fits, named, criterion)
    ranked = dict(sorted(results.items(), key=lambda item: -item[1].elpd))
    _warn_of_unreliable(ranked, "the differences marked in the column 'unreliable'")
    best = next(iter(ranked.values()))
    kind = best.kind.removeprefix("loo_")
    return pd.DataFrame(
        [
            (
                result.elpd - best.elpd,
                compute_standard_error(_get_pointwise(result) - _get_pointwise(best)),
                result.elpd,
                result.se,
                result.p,
                bool(result.warning or best.warning),
            )
            for result in ranked.values()
        ],
        pd.Index(ranked),
        ["elpd_diff", "se_diff", f"elpd_{kind}", f"se_elpd_{kind}", f"p_{kind}", "unreliable"],
    )


@public_api
def model_weights(
    *fits: Posterior | ELPDData, weights: str = "stacking", seed: int = 0, **named: Posterior | ELPDData
) -> pd.Series:
    """Return weights of the fits that sum to one.

    Args:
        *fits: Fits of the same rows, or results of `loo`, `waic` or `kfold`. Fits are labelled by formula.
        weights: The method. "stacking" gives the mixture that predicts left-out rows best. "loo", "waic"
            and "kfold" are proportional to exp(elpd), and "pseudobma" averages the weights of "loo" over a
            Bayesian bootstrap.
        seed: The seed of the bootstrap.
        **named: Further fits or results, labelled by their keywords.
    """
    validate_names("value of weights", [weights], ("stacking", "pseudobma", *PREDICTIVE_CRITERIA))
    results = _collect_results(
        "model_weights", fits, named, weights if weights in PREDICTIVE_CRITERIA else "loo"
    )
    _warn_of_unreliable(results, "the weights")
    pointwise = np.column_stack([_get_pointwise(result) for result in results.values()])
    if weights == "stacking":
        values = _compute_stacking_weights(pointwise)
    elif weights == "pseudobma":
        rng = np.random.default_rng(validate_integer("seed", seed, 0))
        bootstrap_means = compute_bootstrap_means(pointwise, BOOTSTRAP_DRAWS, rng)
        values = softmax(len(pointwise) * bootstrap_means, axis=1).mean(0)
    else:
        values = softmax(pointwise.sum(0))
    return pd.Series(values, pd.Index(results), name=weights)


def _collect_results(
    caller: str,
    fits: tuple[Posterior | ELPDData, ...],
    named: dict[str, Posterior | ELPDData],
    criterion: str,
) -> dict[str, ELPDData]:
    """Return each fit's result by label, after checking that the results are comparable."""
    from brmx.posterior.from_arviz import ELPDData

    validate_names("criterion", [criterion], PREDICTIVE_CRITERIA)
    items = [*fits, *named.values()]
    if len(items) < 2 or not all(isinstance(item, Posterior | ELPDData) for item in items):
        raise BrmxError(
            f"{caller}() takes two or more fits, or their results, as in {caller}(a, b). "
            f"Keywords name them, as in {caller}(small=a, large=b)."
        )
    # The fits are checked first, because computing their results can be slow.
    fits_with_data = [item for item in items if isinstance(item, Posterior) and item.data is not None]
    _validate_same_rows(set(map(compute_response_fingerprint, fits_with_data)))
    results = [
        (item.criteria.get(criterion) or PREDICTIVE_CRITERIA[criterion](item))
        if isinstance(item, Posterior)
        else item
        for item in items
    ]
    _validate_same_rows({result.elpd_i.name for result in results})
    if len({result.kind for result in results}) > 1:
        raise BrmxError("The results come from different criteria. Compute the same one for every fit.")
    # One grouping's levels can come in any order, depending on whether the model has that factor.
    first = results[0].elpd_i
    if "level" in first.dims and not all(
        set(first.level.values) == set(result.elpd_i.level.values) for result in results
    ):
        raise BrmxError("The results name their groups differently. Pass the same group= for every fit.")
    return dict(zip(make_labels_unique([*_create_labels(fits), *named]), results, strict=True))


def _create_labels(fits: tuple[Posterior | ELPDData, ...]) -> list[str]:
    """Label each fit by its formula, prefixed by its family if fits with that formula differ in family."""
    models = {k: item for k, item in enumerate(fits) if isinstance(item, Posterior)}
    labels = [f"model{k + 1}" for k in range(len(fits))]
    for k, fit in models.items():
        same_formula = (other for other in models.values() if parse(other.formula) == parse(fit.formula))
        is_ambiguous = len({other.specification.family.name for other in same_formula}) > 1
        labels[k] = f"{fit.specification.family.name}: {fit.formula}" if is_ambiguous else fit.formula
    return labels


def _get_pointwise(result: ELPDData) -> np.ndarray:
    values = result.elpd_i
    return np.ravel(values.sortby("level") if "level" in values.dims else values)


def _validate_same_rows(fingerprints: set[str]) -> None:
    if len(fingerprints) > 1:
        raise BrmxError(
            "The fits differ in their response, their rows or the groups left out, so they cannot be "
            "compared. Fit all to the same rows, dropping first those with a missing value in any model."
        )


def _warn_of_unreliable(results: dict[str, ELPDData], consequence: str) -> None:
    if labels := [label for label, result in results.items() if result.warning]:
        warn(
            f"The scores of {format_names(labels)} are unreliable in some rows (a high Pareto k, Monte Carlo "
            f"error or p_waic), and so are {consequence}. Run add_criterion(fit, 'loo', reloo=True) on each."
        )


def _compute_stacking_weights(pointwise: np.ndarray) -> np.ndarray:
    """Return the weights that maximise the mixture's log score, for `pointwise` of shape (rows, models)."""
    from scipy.optimize import minimize

    densities, model_count = softmax(pointwise, axis=1), pointwise.shape[1]

    # Adding the sum of the weights to the loss puts the optimum on the simplex without a constraint.
    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixture = densities @ weights
        return weights.sum() - np.log(mixture).mean(), 1 - (densities / mixture[:, None]).mean(0)

    solution = minimize(
        compute_loss,
        np.full(model_count, 1 / model_count),
        jac=True,
        bounds=[(1e-12, 1)] * model_count,
        tol=1e-14,
    ).x
    return solution / solution.sum()
