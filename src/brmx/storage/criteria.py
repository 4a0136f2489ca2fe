"""Criteria as plain data, so that files do not depend on the fields of ArviZ's result classes."""

from typing import Any

import numpy as np

from brmx.errors import BrmxError
from brmx.storage.codec import UnknownNameError

# From frozen names in files to today's attributes. A kind of result has only some of them.
SCALAR_FIELDS = {
    "elpd": "elpd",
    "standard_error": "se",
    "effective_parameters": "p",
    "draw_count": "n_samples",
    "unit_count": "n_data_points",
    "has_warning": "warning",
    "pareto_k_threshold": "good_k",
    "fold_count": "n_folds",
    "monte_carlo_error": "mcse",
}
POINTWISE_FIELDS = {
    "elpd": "elpd_i",
    "pareto_k": "pareto_k",
    "loo_effective_parameters": "p_loo_i",
    "kfold_effective_parameters": "p_kfold_i",
    "monte_carlo_error": "mcse_i",
}


def _import_result_types() -> dict[str, type]:
    from brmx.posterior import from_arviz

    return {
        "loo": from_arviz.LooResult,
        "kfold": from_arviz.KFoldResult,
        "waic": from_arviz.ELPDDataWAIC,
    }


def convert_to_record(criterion: Any) -> dict[str, Any]:
    """Convert a value of `fit.criteria` to a dict of numbers, strings and arrays."""
    if isinstance(criterion, np.ndarray):
        return {"kind": "draws", "values": criterion}
    kinds = [kind for kind, cls in _import_result_types().items() if isinstance(criterion, cls)]
    if not kinds:
        raise BrmxError(f"A criterion of type {type(criterion).__name__} cannot be saved. Remove it first.")
    return {
        "kind": kinds[0],
        "name": criterion.elpd_i.name,
        "levels": criterion.elpd_i.indexes.get("level"),
        "scalars": {
            field: getattr(criterion, attribute)
            for field, attribute in SCALAR_FIELDS.items()
            if hasattr(criterion, attribute)
        },
        "pointwise": {
            field: array.values
            for field, attribute in POINTWISE_FIELDS.items()
            if (array := getattr(criterion, attribute, None)) is not None
        },
    }


def convert_from_record(record: dict[str, Any]) -> Any:
    """Invert `convert_to_record`."""
    if record["kind"] == "draws":
        return record["values"]
    from xarray import DataArray

    result_types = _import_result_types()
    unknown_names = (
        ({record["kind"]} - result_types.keys())
        | (record["scalars"].keys() - SCALAR_FIELDS.keys())
        | (record["pointwise"].keys() - POINTWISE_FIELDS.keys())
    )
    if unknown_names:
        raise UnknownNameError(min(unknown_names))
    levels = record["levels"]
    dimension = "obs__" if levels is None else "level"
    coordinates = None if levels is None else {"level": levels}
    arguments = {SCALAR_FIELDS[field]: value for field, value in record["scalars"].items()}
    for field, values in record["pointwise"].items():
        name = record["name"] if field == "elpd" else None
        arguments[POINTWISE_FIELDS[field]] = DataArray(values, coordinates, dimension, name)
    return result_types[record["kind"]](scale="log", **arguments)
