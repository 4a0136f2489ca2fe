"""Export the draws, the sampler's statistics and the response as ArviZ's DataTree."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from brmx.approximation_labels import label_approximate
from brmx.posterior.container import Posterior
from brmx.posterior.draws import compute_joint_log_density

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

ROW_DIMENSIONS = ("obs__", "category__")

# Each variable's array, which has a first axis of draws, and the names of its other axes.
type DrawArrays = dict[str, tuple[tuple[str, ...], np.ndarray]]


def build_data_tree(fit: Posterior, pointwise_groups: Mapping[str, np.ndarray] | None = None) -> DataTree:
    """Return the groups `posterior`, `sample_stats` and, if the fit has its data, `observed_data`.

    `pointwise_groups` maps the name of each further group to an array of (draws, rows[, categories]).
    """
    from xarray import Dataset, DataTree

    posterior: DrawArrays = {entry.name: ((), entry.value) for entry in fit.summary_variables}
    coords: dict[str, list[str]] = {}
    for term, effects in zip(fit.specification.groups, fit.samples.effects, strict=True):
        level_dimension = _escape_node_name(f"{term.name}__level")
        coefficient_dimension = _escape_node_name(f"{term.name}__coef")
        coords[level_dimension] = list(term.grouping.levels)
        coords[coefficient_dimension] = [effect.label for effect in term.effects]
        posterior[f"r_{term.name}"] = ((level_dimension, coefficient_dimension), effects.T)

    statistics = fit.samples.statistics | {"lp": compute_joint_log_density(fit)}
    datasets = {
        "posterior": _build_dataset(fit, posterior, coords),
        "sample_stats": _build_dataset(fit, {name: ((), array) for name, array in statistics.items()}, {}),
    }
    response_name = _escape_node_name(fit.specification.response_name)
    if fit.data is not None:
        observed = fit.specification.read_response_values(fit.data)
        datasets["observed_data"] = Dataset({response_name: (ROW_DIMENSIONS[: observed.ndim], observed)})
    for group_name, draws in (pointwise_groups or {}).items():
        datasets[group_name] = _build_dataset(fit, {response_name: (ROW_DIMENSIONS, draws)}, {})
    return label_approximate(DataTree.from_dict(datasets), [fit])


def _build_dataset(fit: Posterior, arrays: DrawArrays, coords: dict[str, list[str]]) -> Dataset:
    """Split the draws by chain. The arrays share memory with the fit, so they are made read-only."""
    from xarray import Dataset

    chain_count, draw_count = fit.settings.chains, fit.settings.kept
    variables = {}
    for name, (dimensions, array) in arrays.items():
        view = array.reshape(chain_count, draw_count, *array.shape[1:]).view()
        view.flags.writeable = False
        variables[_escape_node_name(name)] = (("chain", "draw", *dimensions)[: view.ndim], view)
    return Dataset(variables, {"chain": np.arange(chain_count), "draw": np.arange(draw_count), **coords})


def _escape_node_name(name: str) -> str:
    return name.replace("/", "D")  # a DataTree parses "/" as a path separator
