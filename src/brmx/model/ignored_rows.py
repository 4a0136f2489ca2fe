"""Keep rows that have a weight of 0, or lie outside `subset()`, from affecting the likelihood.

Such a row's log-density is multiplied by zero, which gives NaN in the value or the gradient if it overflows.
"""

from dataclasses import replace

import numpy as np

from brmx.families.arguments import FamilyArguments
from brmx.latent.problem import ModelArrays, RandomEffectDesign
from brmx.model.specification import ModelSpecification
from brmx.terms.base import add_response_suffix
from brmx.terms.capabilities import CouplesRows


def replace_ignored_rows(specification: ModelSpecification, rows: ModelArrays) -> ModelArrays:
    """Give each row that a response ignores the inputs of a row that it uses. The row's weight stays 0."""
    sources = {
        resp: indices
        for resp in specification.response_labels
        if (indices := _find_source_rows(specification, rows, resp)) is not None
    }
    if not sources:
        return rows

    def substitute_rows(array: np.ndarray | None, resp: str | None) -> np.ndarray | None:
        return array[sources[resp]] if array is not None and resp in sources else array

    def substitute_factor(factor: RandomEffectDesign) -> RandomEffectDesign:
        labels = [specification.linear_predictors[predictor].resp for predictor in factor.predictors]
        is_shared = all(np.array_equal(sources.get(resp, ()), sources.get(labels[0], ())) for resp in labels)
        return replace(
            factor,
            index=substitute_rows(factor.index, labels[0]) if is_shared else factor.index,
            columns=tuple(map(substitute_rows, factor.columns, labels, strict=True)),
        )

    # A latent value stays with its row, whatever that row's weight.
    retained = {name for latent in specification.latents for name in latent.data_names}
    retained |= {add_response_suffix(name, resp) for resp in sources for name in ("weights", "is_unobserved")}
    predictor_labels = [predictor.resp for predictor in specification.linear_predictors]
    group_count = len(specification.groups)
    data = {
        name: array if name in retained else substitute_rows(array, _find_response_label(specification, name))
        for name, array in rows.data.items()
    }
    if len(sources) == len(specification.responses):
        is_unused = np.all([indices != np.arange(len(rows)) for indices in sources.values()], axis=0)
        for latent, factor in zip(specification.latents, rows.factors[group_count:], strict=True):
            data |= latent.mask_rows(rows.data, factor.index, is_unused)
    return replace(
        rows,
        columns=tuple(map(substitute_rows, rows.columns, predictor_labels, strict=True)),
        offsets=tuple(map(substitute_rows, rows.offsets, predictor_labels, strict=True)),
        factors=(*map(substitute_factor, rows.factors[:group_count]), *rows.factors[group_count:]),
        data=data,
    )


def _find_source_rows(specification: ModelSpecification, rows: ModelArrays, resp: str) -> np.ndarray | None:
    """Return the index of the row whose inputs each row takes, or None if the response uses every row."""
    data = FamilyArguments(rows.data).select_response(resp)
    is_ignored = np.broadcast_to(specification.get_response(resp).find_ignored_rows(data), len(rows))
    # In a series, a row's residual also enters the means of the adjacent rows.
    if not is_ignored.any() or any(
        isinstance(term, CouplesRows) and term.response == resp for term in specification.terms
    ):
        return None
    return np.where(is_ignored, is_ignored.argmin(), np.arange(len(rows)))


def _find_response_label(specification: ModelSpecification, name: str) -> str | None:
    """Return the response label that is the suffix of a data column's name, ignoring parentheses."""
    for resp in specification.response_labels:
        if name.rstrip(")").endswith(add_response_suffix("", resp)):
            return resp
    return None
