"""Recover rstanarm's prior arguments for a fit whose file stores only the scaled priors."""

from collections.abc import Iterator

import numpy as np

from brmx.formula import Call, Expression, Literal, parse
from brmx.formula.arithmetic import evaluate_number
from brmx.posterior.container import Posterior
from brmx.priors.rows import Key, Prior
from brmx.rstanarm.prior_table import PriorArguments
from brmx.rstanarm.priors import DEFAULT, DISTRIBUTIONS, Scaling, compute_scaling, translate_argument

SCALED_ARGUMENTS = ("prior", "prior_intercept", "prior_aux")
MAX_SIGNIFICANT_DIGITS = 8  # assumed of a scale that a user wrote
RELATIVE_TOLERANCE = 1e-13


def recover_arguments(fit: Posterior) -> tuple[PriorArguments, list[Prior]]:
    """Return each argument's values that reproduce the stored priors, and the rows that none covers."""
    stored = {row.key: row for row in fit.specification.priors.user_rows}
    arguments: PriorArguments = {"prior_covariance": (_recover_covariance(stored),)}
    if fit.data is None:  # the scale factors cannot be computed
        arguments |= dict.fromkeys(SCALED_ARGUMENTS, ())
        return arguments, [row for row in stored.values() if row.key.class_ in ("sd", "cor")]
    for name in SCALED_ARGUMENTS:
        scaling = compute_scaling(fit, name)
        if not all(key in stored for key in scaling.keys):
            arguments[name] = ()
            continue
        rows = [stored.pop(key) for key in scaling.keys]
        arguments[name] = tuple(_find_candidates(fit, name, rows, scaling))
    return arguments, list(stored.values())


def are_priors_equal(rows: list[Prior], other_rows: list[Prior]) -> bool:
    """Return whether two lists of rows state the same priors, up to rounding."""
    for row, other in zip(rows, other_rows, strict=True):
        if row.prior == other.prior:
            continue
        (name, numbers), (other_name, other_numbers) = _split_prior(row), _split_prior(other)
        if name != other_name or not np.allclose(numbers, other_numbers, rtol=RELATIVE_TOLERANCE, atol=0):
            return False
    return True


def _split_prior(row: Prior) -> tuple[str, list[float]]:
    call = parse(row.prior or "flat()")
    assert isinstance(call, Call)
    return call.function, [evaluate_number(argument) for argument in call.args]


def _find_candidates(fit: Posterior, name: str, rows: list[Prior], scaling: Scaling) -> Iterator[str | None]:
    """Yield the values of the argument `name` that reproduce `rows`."""

    def reproduces_rows(candidate: str | None) -> bool:
        return are_priors_equal(translate_argument(fit, name, candidate), rows)

    if is_default := reproduces_rows(DEFAULT):
        yield DEFAULT
    if not rows:
        return
    if reproduces_rows(None):
        yield None
    stan_names, numbers = zip(*map(_split_prior, rows), strict=True)
    names = {stan_name: name for name, (stan_name, _) in DISTRIBUTIONS.items()}
    if len(set(stan_names)) > 1 or stan_names[0] not in names:
        return
    *leading, last = np.transpose(numbers)
    autoscale_values = (False,) if is_default else (False, True)  # the default is autoscaled
    for autoscale in autoscale_values:
        factor = scaling.compute_factor(autoscale)
        unscaled = last * factor if stan_names[0] == "exponential" else last / factor
        rounded = np.array([float(f"{value:.{MAX_SIGNIFICANT_DIGITS}g}") for value in unscaled])
        vectors = tuple(map(_format_vector, (*leading, rounded)))
        candidate = str(Call(names[stan_names[0]], vectors, (("autoscale", Literal(autoscale)),)))
        if reproduces_rows(candidate):
            yield candidate


def _format_vector(values: np.ndarray) -> Expression:
    literals = tuple(Literal(float(value)) for value in values)
    return literals[0] if len(set(literals)) == 1 else Call("c", literals)


def _recover_covariance(stored: dict[Key, Prior]) -> str:
    """Return the `decov` call, and remove the rows that it generated from `stored`."""
    call = parse(stored[Key("sd")].prior or "flat()") if Key("sd") in stored else None
    if not (isinstance(call, Call) and call.function == "decov") or call.args:
        return DEFAULT
    del stored[Key("sd")]
    keywords = tuple(keyword for keyword in call.keywords if keyword[0] != "times")
    correlation = parse(stored.pop(Key("cor")).prior or "lkj(1)") if Key("cor") in stored else None
    regularization = tuple(correlation.children) if isinstance(correlation, Call) else ()
    return str(Call("decov", regularization, keywords))
