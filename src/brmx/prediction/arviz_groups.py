"""`to_arviz`: the posterior's ArviZ export, with the pointwise groups that require predictions."""

from typing import TYPE_CHECKING

from brmx.calls import public_api
from brmx.posterior.arviz_export import build_data_tree
from brmx.posterior.container import Posterior
from brmx.prediction.predictions import log_lik, posterior_predict

if TYPE_CHECKING:
    from xarray import DataTree


@public_api
def to_arviz(
    fit: Posterior, log_likelihood: bool = False, posterior_predictive: bool = False, seed: int | None = None
) -> DataTree:
    """Return the draws, the sampler's statistics and the response as ArviZ's DataTree.

    Args:
        fit: A fitted model.
        log_likelihood: Whether to add the group `log_likelihood`, with a value for each draw and row.
        posterior_predictive: Whether to add the group `posterior_predictive`, of simulated responses.
        seed: The seed of the simulated responses.
    """
    pointwise_groups = {}
    if log_likelihood:
        pointwise_groups["log_likelihood"] = log_lik(fit)
    if posterior_predictive:
        pointwise_groups["posterior_predictive"] = posterior_predict(fit, seed=seed)
    return build_data_tree(fit, pointwise_groups)
