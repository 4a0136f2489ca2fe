"""Upgrade the JSON document of an older file, one format at a time.

A migration edits encoded values and spells out every name, so later changes to the code cannot affect it.
To change the format, add a function to `MIGRATIONS`, and keep files of the old format as test fixtures.
"""

from collections.abc import Callable
from typing import Any

from brmx.errors import warn

type Document = dict[str, Any]


def _migrate_format_1(document: Document) -> Document:
    """Format 1 stored criteria inside the fit, as ArviZ's classes, and did not record custom families."""
    ((tag, fields),) = document["fit"].items()
    fields = fields | {"recipe": _convert_format_1_specification(fields["recipe"])}
    criteria = {}
    for name, criterion in fields["criteria"]["dict"]:
        if (record := _convert_format_1_criterion(criterion)) is None:
            warn(f"The stored criterion '{name}' was not computed by brmx, and is not loaded.")
        else:
            criteria[name] = record
    return document | {
        "fit": {tag: {field: value for field, value in fields.items() if field != "criteria"}},
        "criteria": _encode_dict(criteria),
        "custom_families": [],
        "log_likelihood": None,
    }


def _convert_format_1_specification(encoded: Document) -> Document:
    """Format 1 had different layouts for one response and for several, and stored their families apart."""
    fields = encoded["Recipe"]
    if joint := fields["response"].get("Responses"):
        responses, families = joint["parts"]["dict"], fields["declared_family"]
    else:
        responses, families = [(fields.get("resp", ""), fields["response"])], [fields["declared_family"]]
    parent = fields.get("whole")
    converted = {
        "formula_lines": fields["lines"],
        "responses": [
            {"ResponseModel": {"label": label, "declared_family": family, **response["Response"]}}
            for (label, response), family in zip(responses, families, strict=True)
        ],
        "linear_predictors": fields["slots"],
        "has_correlated_residuals": joint["is_correlated"] if joint else False,
        "parent": _convert_format_1_specification(parent) if parent else None,
    }
    unchanged = {name: fields[name] for name in ("terms", "priors", "data2", "knots") if name in fields}
    return {"ModelSpecification": converted | unchanged}


def _convert_format_1_criterion(criterion: Any) -> Document | None:
    kinds = {"ELPDDataLOO": "loo", "ELPDDataLOOKFold": "kfold", "ELPDDataWAIC": "waic"}
    scalar_fields = {
        "elpd": "elpd",
        "se": "standard_error",
        "p": "effective_parameters",
        "n_samples": "draw_count",
        "n_data_points": "unit_count",
        "warning": "has_warning",
        "good_k": "pareto_k_threshold",
        "n_folds": "fold_count",
    }
    pointwise_fields = {
        "elpd_i": "elpd",
        "pareto_k": "pareto_k",
        "p_loo_i": "loo_effective_parameters",
        "p_kfold_i": "kfold_effective_parameters",
    }
    match criterion:
        case {"array": _}:
            return _encode_dict({"kind": "draws", "values": criterion})
        case dict() if criterion.keys() & kinds.keys():
            ((tag, fields),) = criterion.items()
        case _:
            return None
    _, _, indexes, name = fields["elpd_i"]["labelled_array"]
    scalars = {new: fields[old] for old, new in scalar_fields.items() if old in fields}
    pointwise = {
        new: fields[old]["labelled_array"][0] for old, new in pointwise_fields.items() if old in fields
    }
    return _encode_dict(
        {
            "kind": kinds[tag],
            "name": name,
            "levels": dict(indexes["dict"]).get("level"),
            "scalars": _encode_dict(scalars),
            "pointwise": _encode_dict(pointwise),
        }
    )


def _encode_dict(encoded_values: Document) -> Document:
    return {"dict": [list(item) for item in encoded_values.items()]}


# By the format that each one reads.
MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _migrate_format_1}
CURRENT_FORMAT = max(MIGRATIONS) + 1


def migrate_document(document: Document, format_number: int) -> Document:
    """Return the document in the current format."""
    for number in range(format_number, CURRENT_FORMAT):
        document = MIGRATIONS[number](document)
    return document
