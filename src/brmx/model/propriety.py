"""Reject flat priors on coefficients that the likelihood does not bound, as their posterior is improper."""

from collections.abc import Iterator
from itertools import compress, cycle, islice

import numpy as np

from brmx.errors import BrmxError, format_names, warn
from brmx.families.arguments import FamilyArguments
from brmx.latent.problem import ModelArrays
from brmx.model.monotonicity import compute_signs, find_censored_rows, find_informative_rows
from brmx.model.recession import RANK_TOLERANCE, Direction, decompose_matrix, find_direction
from brmx.model.separation import (
    Block,
    Coefficient,
    System,
    build_categorical_system,
    build_ordinal_system,
    build_scalar_system,
)
from brmx.model.specification import ModelSpecification
from brmx.parameters.scalars import Scalars
from brmx.priors.scalar import CONSTANT, ScalarPrior
from brmx.terms.queries import HasPopulationCoefficients, HasStepCoefficients

SAFE_EIGENVALUE = 1e-9  # of the scaled cross-products; rounding cannot raise a zero eigenvalue above it
MIN_COMPONENT = 1e-4  # a smaller component of a direction is not reported
REMEDY = "or give them a proper prior, such as prior(normal(0, 2.5), class = b), on a scale that suits them"
IGNORED_ROWS = "those with a weight of 0, no trials or no response, and those in the other part of a hurdle"


def check_flat_priors(specification: ModelSpecification, rows: ModelArrays) -> None:
    """Raise an error if flat priors make the posterior improper, or warn if they nearly do."""
    blocks = _collect_blocks(specification, rows)
    means = _collect_means(specification)
    for response_specification in specification.split_by_response():
        data = FamilyArguments(rows.data).select_response(response_specification.resp)
        family, locations = response_specification.family, {}
        for predictor in specification.linear_predictors:
            block = blocks[predictor.name]
            if predictor.resp != response_specification.resp or not block.coefficients:
                continue
            is_dpar = not (predictor.is_nlpar or predictor.latent_name)
            is_informative = find_informative_rows(
                response_specification, data, predictor.dpar if is_dpar else ""
            )
            _check_rank(block, is_informative, means)
            if not is_dpar:
                continue
            if predictor.dpar in family.locations and "refcat" in family.options:
                locations[predictor.dpar] = block
            elif predictor.dpar in family.locations and family.thresholds:
                _check_system(
                    response_specification,
                    data,
                    predictor.dpar,
                    build_ordinal_system(response_specification, data, block, is_informative),
                )
            elif _find_flat(block.coefficients).any():
                signs = compute_signs(response_specification, data, predictor.dpar)
                is_bounded = any(
                    not (prior.is_proper or prior.is_unbounded) for _, prior in block.coefficients
                )
                if signs.any() or is_bounded or not is_informative.all():
                    _check_system(
                        response_specification,
                        data,
                        predictor.dpar,
                        build_scalar_system(block, signs, is_informative),
                    )
        if any(_find_flat(block.coefficients).any() for block in locations.values()):
            dpar = family.locations[0]
            system = build_categorical_system(
                response_specification,
                data,
                locations,
                find_informative_rows(response_specification, data, dpar),
            )
            _check_system(response_specification, data, dpar, system)


def _collect_blocks(specification: ModelSpecification, rows: ModelArrays) -> dict[str, Block]:
    """Return the design matrix and coefficients of each linear predictor, by its name.

    Coefficients that do not multiply exactly one column are treated as constants.
    The exception is a `mo()` coefficient, whose first column is replaced by the weighted sum of its steps.
    """
    constant = Coefficient("", ScalarPrior(CONSTANT, (0.0,)))
    step_sizes = {
        term.name: term.compute_generic_step_sizes()
        for term in specification.terms
        if isinstance(term, HasStepCoefficients)
    }
    weights: dict[str, np.ndarray] = {}

    def list_coefficients() -> Iterator[Coefficient]:
        for parameter in specification.parameters:
            if isinstance(parameter, Scalars) and parameter.derived_column_count <= len(parameter.labels):
                coefficients = map(Coefficient, parameter.labels, parameter.priors, strict=True)
                yield from islice(cycle(coefficients), len(parameter.is_free))
            elif isinstance(parameter, Scalars) and parameter.name in step_sizes:
                weights.update(zip(parameter.labels, step_sizes[parameter.name], strict=True))
                for label, prior in zip(parameter.labels, parameter.priors, strict=True):
                    yield from [Coefficient(label, prior), *[constant] * (len(weights[label]) - 1)]
            else:
                yield from [constant] * len(parameter.is_free)

    remaining, blocks = list_coefficients(), {}
    for predictor, matrix in zip(specification.linear_predictors, rows.columns, strict=True):
        coefficients = list(islice(remaining, matrix.shape[1]))
        starts = {index: weights[label] for index, (label, _) in enumerate(coefficients) if label in weights}
        combined = matrix.copy() if starts else matrix
        for start, sizes in starts.items():
            combined[:, start] = matrix[:, start : start + len(sizes)] @ sizes
        blocks[predictor.name] = Block(combined, coefficients)
    return blocks


def _collect_means(specification: ModelSpecification) -> dict[str, float]:
    """Return the mean that centring subtracted from each coefficient's column."""
    return {
        f"b_{term.predictor.add_prefix(name)}": mean
        for term in specification.terms
        if isinstance(term, HasPopulationCoefficients) and term.means is not None
        for name, mean in zip(term.matrix.names, term.means, strict=True)
    }


def _find_flat(coefficients: list[Coefficient]) -> np.ndarray:
    return np.array([not prior.is_proper for _, prior in coefficients], bool)


def _check_rank(block: Block, is_informative: np.ndarray, means: dict[str, float]) -> None:
    is_flat = np.array([not prior.is_proper and prior.is_unbounded for _, prior in block.coefficients])
    if not is_flat.any():
        return
    labels = [coefficient.label for coefficient in compress(block.coefficients, is_flat)]
    matrix = block.matrix.compress(is_flat, axis=1)
    # A column's rounding error is relative to its size before it was centred.
    squares = np.einsum("ij,ij->j", matrix, matrix)
    squares += len(matrix) * np.square([means.get(label, 0.0) for label in labels])
    matrix /= np.sqrt(np.where(squares > 0, squares, 1.0))
    is_collinear = _find_collinear(matrix if is_informative.all() else matrix[is_informative])
    if not is_collinear.any():
        return
    names = format_names(label.removeprefix("b_") for label in compress(labels, is_collinear))
    if is_informative.all() or _find_collinear(matrix).any():
        raise BrmxError(
            f"The columns {names} are constant or collinear, so the data cannot tell their effects apart. "
            f"Remove one of them from the formula, {REMEDY}."
        )
    raise BrmxError(
        f"The columns {names} are zero or collinear without the rows that do not inform them: "
        f"{IGNORED_ROWS}. Their posterior is improper. Remove them from the formula, {REMEDY}."
    )


def _find_collinear(matrix: np.ndarray) -> np.ndarray:
    """Return which columns of a (rows, columns) matrix are linearly dependent."""
    # Cross-products square the condition number, so they can only prove that the rank is full.
    if np.linalg.eigvalsh(matrix.T @ matrix)[0] > SAFE_EIGENVALUE:
        return np.zeros(matrix.shape[1], bool)
    values, vectors = decompose_matrix(matrix)
    return np.abs(vectors[:, values < RANK_TOLERANCE * max(values[0], 1.0)]).sum(1) > MIN_COMPONENT


def _check_system(
    specification: ModelSpecification, data: FamilyArguments, dpar: str, system: System
) -> None:
    """Report a direction in which the likelihood of one response never decreases.

    The intercepts are free in the first search, which is usually the only one required.
    """
    is_flat = _find_flat(system.coefficients)
    is_intercept = np.array(
        [label.startswith("Intercept") and prior.name != CONSTANT for label, prior in system.coefficients]
    )
    if not is_flat.any():
        return
    relaxed = _search_system(system, is_flat | is_intercept)
    if relaxed is None:
        return
    exact = _search_system(system, is_flat)
    direction = exact or relaxed
    sizes = np.abs(direction.components) * is_flat
    ranked = np.argsort(-sizes, kind="stable")[: (sizes > MIN_COMPONENT).sum()]
    labels = [system.coefficients[index].label for index in ranked]
    if not labels:
        return

    name, is_censored = specification.response_name, find_censored_rows(data).any()
    if direction.is_null:
        cause = f"can change together, or only in ignored rows, without changing the likelihood of '{name}'"
    elif is_censored:
        cause = f"single out rows in which '{name}' is always censored on one side, or at its limit"
    else:
        cause = f"predict some values of '{name}' perfectly (separation)"
    problem = f"The columns {format_names(_get_column_names(specification, labels))} {cause}"
    remedy = f"Remove them from the formula, {REMEDY}."
    if exact:
        raise BrmxError(f"{problem}, so their posterior is improper. {remedy}")
    message = f"{problem}, so only the prior of class Intercept limits their effects. {remedy}"
    is_default = not any(
        key.class_ == "Intercept"
        and key.resp == specification.resp
        and key.dpar in ("", *specification.family.locations)
        for key in (row.key for row in specification.priors.user_rows)
    )
    is_separation = not (direction.is_null or is_censored) and dpar in specification.family.locations
    # The tails of the default, student_t(3), are so heavy that a separating slope can have no variance.
    if is_default and is_separation and not any(label.startswith(("bcs_", "delta")) for label in labels):
        raise BrmxError(message)
    warn(message)


def _get_column_names(specification: ModelSpecification, labels: list[str]) -> list[str]:
    """Name a column of the main formula once, although it has a coefficient for each category."""
    names = {
        f"b_{term.predictor.add_prefix(name)}": name
        for term in specification.terms
        if isinstance(term, HasPopulationCoefficients)
        and term.predictor.dpar in specification.family.locations
        for name in term.matrix.names
    }
    return list(dict.fromkeys(names.get(label, label.removeprefix("b_")) for label in labels))


def _search_system(system: System, is_free: np.ndarray) -> Direction | None:
    direction = find_direction(system.inequalities.select_coefficients(is_free))
    if direction is None:
        return None
    components = np.zeros(len(is_free))
    components[is_free] = direction.components
    return Direction(components, direction.is_null)
