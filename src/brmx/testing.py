"""`check_family`, which runs the checks that every built-in family passes on a custom family."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, Protocol

import jax
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import chdtri, ndtr

from brmx.api.creation import brm
from brmx.arrays import Array, Values
from brmx.calls import public_api, validate_names
from brmx.errors import BrmxError
from brmx.families import tails
from brmx.families.arguments import FamilyArguments
from brmx.families.dpars import Dpar, find_links
from brmx.families.family import Family
from brmx.families.links import LINKS
from brmx.families.quadrature import get_gauss_legendre_rule
from brmx.families.registry import as_family
from brmx.families.supports import ANGLE

DRAW_COUNT = 20_000
FITTED_ROW_COUNT = 500
BATCH_SIZE = 1024
MAX_Z = 4.5
EXTREME_MU_OFFSET, EXTREME_DPAR_OFFSET = 20.0, 4.0  # on the scale of an unconstrained linear predictor
FINITE_DIFFERENCE_STEP = 1e-5

_jit_unoptimized = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


class _ContinuousDistribution(Protocol):
    def logpdf(self, y: np.ndarray, /) -> np.ndarray: ...


class _DiscreteDistribution(Protocol):
    def logpmf(self, y: np.ndarray, /) -> np.ndarray: ...


type Reference = _ContinuousDistribution | _DiscreteDistribution | Callable[[np.ndarray], np.ndarray]


class Check(NamedTuple):
    """One row of the result of `check_family`. It passes if `error` is at most `limit`."""

    check: str
    error: float
    limit: float

    @property
    def is_passed(self) -> bool:
        return self.error <= self.limit


@public_api
def check_family(
    family: Family | str,
    values: Mapping[str, float],
    reference: Reference | None = None,
    *,
    with_brm: bool = True,
    seed: int = 1,
) -> pd.DataFrame:
    """Check that a family's density, draws, mean, tails and gradients are consistent.

    Args:
        family: A family whose response is a single number, or its name. It must be able to draw responses.
        values: The value of every parameter, and of `trials` if the family needs it.
        reference: A frozen SciPy distribution, or a function of y, that gives the expected log-density.
        with_brm: Whether to run the slowest check, which recovers `values` from simulated data with `brm`.
        seed: The seed for the simulated data and for `brm`.

    Returns:
        A table with one row per check, and the columns `error` and `limit`.

    Raises:
        AssertionError: If any error exceeds its limit. The message lists the failed checks.
    """
    checker = _FamilyChecker(as_family(family), values, np.random.default_rng(seed))
    checks = [*checker.check_draws(), *checker.check_reference(reference), *checker.check_gradients()]
    if all(check.is_passed for check in checks):
        checks += checker.check_maximum_likelihood()
        if with_brm:
            checks += checker.check_posterior(seed)
    table = pd.DataFrame(checks).set_index("check")
    failures = table[[not check.is_passed for check in checks]]
    if not failures.empty:
        raise AssertionError(f"The {checker.family.name} family fails these checks:\n{failures}")
    return table


class _FamilyChecker:
    """A family at fixed parameter values, with its compiled functions and a sample of responses."""

    def __init__(self, family: Family, values: Mapping[str, float], rng: np.random.Generator) -> None:
        if family.support.kind not in ("number", "binary") or family.components:
            raise BrmxError(
                f"check_family() needs a non-mixture family with a numeric response, not {family.name}."
            )
        self.family = family
        self.values = _validate_values(family, values)
        self.samplers = _build_samplers(family, self.values, rng)
        draw_responses = next(iter(self.samplers.values()))
        self.responses = np.asarray(draw_responses(), float)
        self.links = {dpar.name: _select_unconstrained_link(dpar) for dpar in family.dpars}
        self.predictors = {name: LINKS[link].forward(self.values[name]) for name, link in self.links.items()}
        self.functions = {"log_density": self._compile_with_gradient(tails.compute_log_density)}
        if self._has_cdf():
            self.functions["log_cdf"] = self._compile_with_gradient(tails.compute_log_cdf)
            self.functions["log_survival"] = self._compile_with_gradient(tails.compute_log_survival)

    def check_draws(self) -> Iterator[Check]:
        """Compare the draws and the tails with integrals of the density, and the mean with the draws."""
        low, high, probability = self._compute_bins()
        for name, draw_responses in self.samplers.items():
            y = np.asarray(draw_responses(), float)
            counts = ((y[:, None] > low) & (y[:, None] <= high)).sum(0)
            z = 2 * (
                np.sqrt(counts + 3 / 8) - np.sqrt(DRAW_COUNT * probability + 1 / 8)
            )  # Anscombe residuals
            yield Check(f"{name}: draws follow the density (z)", np.abs(z).max(), MAX_Z)
            is_inside = FamilyArguments(self.values).call(self.family.support.contains, y=y)
            yield Check(f"{name}: draws outside the support", np.sum(~is_inside), 0)
        mean = self.family.mean
        if mean and self.family.support is not ANGLE:
            expected = _jit_unoptimized(lambda values: FamilyArguments(values).call(mean))(self.values)
            yield Check(
                "mean matches the draws (z)", _compute_z_score(self.responses - float(expected)), MAX_Z
            )
        if "log_cdf" not in self.functions:
            return
        for name, sign in (("log_cdf", 1), ("log_survival", -1)):
            difference = sign * (np.exp(self._evaluate(name, high)[0]) - np.exp(self._evaluate(name, low)[0]))
            yield Check(f"{name} matches the density", np.abs(difference / probability - 1).max(), 1e-4)
        total = np.logaddexp(self._evaluate("log_cdf", high)[0], self._evaluate("log_survival", high)[0])
        yield Check("the two tails sum to 1", np.abs(total).max(), 1e-6)

    def check_reference(self, reference: Reference | None) -> Iterator[Check]:
        """Compare the log-density with that of `reference`."""
        if reference is None:
            return
        method_name = "logpmf" if self.family.support.discrete else "logpdf"
        compute_expected = getattr(reference, method_name, reference)
        if not callable(compute_expected):
            raise BrmxError(
                f"reference must be a function of y or have a {method_name} method, not {reference!r}."
            )
        y = self.responses[:BATCH_SIZE]
        actual, _ = self._evaluate("log_density", y)
        yield Check("density matches the reference", np.abs(actual - compute_expected(y)).max(), 1e-5)

    def check_gradients(self) -> Iterator[Check]:
        """Compare gradients with finite differences, and check that they are finite at extreme parameters."""
        y = np.quantile(self.responses, [0, 0.3, 0.7, 1], method="lower")
        for name in self.functions:
            _, gradients = self._evaluate(name, y)
            errors = [
                np.abs(self._compute_finite_difference(name, y, dpar) - gradient) / (1 + np.abs(gradient))
                for dpar, gradient in zip(self.family.dpars, gradients, strict=True)
            ]
            invalid_count = sum(self._count_invalid_extremes(name, y, dpar) for dpar in self.family.dpars)
            yield Check(f"{name}: gradient matches differences", np.max(errors), 1e-4)
            yield Check(f"{name}: invalid results at extreme values", invalid_count, 0)

    def check_maximum_likelihood(self) -> Iterator[Check]:
        """Test the true values against the maximum likelihood estimate with a likelihood-ratio test."""
        y, count = self.responses[:BATCH_SIZE], len(self.links)

        def compute_loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
            log_density, gradients = self._evaluate(
                "log_density", y, dict(zip(self.links, offsets, strict=True))
            )
            return -log_density.mean(), -gradients.mean(1)

        true_loss, _ = compute_loss(np.zeros(count))
        min_loss = minimize(compute_loss, np.full(count, -0.5), jac=True).fun
        statistic = abs(2 * len(y) * (true_loss - min_loss))
        yield Check("maximum likelihood finds the values (chi2)", statistic, chdtri(count, 2 * ndtr(-MAX_Z)))

    def check_posterior(self, seed: int) -> Iterator[Check]:
        """Fit the simulated responses with `brm`, and compare the posterior with the true values."""
        family, values = self.family, self.values
        data = pd.DataFrame({"y": self.responses[:FITTED_ROW_COUNT]})
        response = f"y | trials({values['trials']:g})" if family.has_trials else "y"
        constants = "".join(f", {dpar.name} = {values[dpar.name]}" for dpar in family.dpars if dpar.fixed)
        fit = brm(f"bf({response} ~ 1{constants})", data, family, chains=2, seed=seed, silent=2)
        draws = fit.as_draws_df()
        expected = values | {"mu": LINKS[family.dpars[0].link].forward(values["mu"])}
        for name in (dpar.name for dpar in family.dpars if not dpar.fixed):
            column = draws["b_Intercept" if name == "mu" else name]
            yield Check(f"{name} is recovered (z)", abs(column.mean() - expected[name]) / column.std(), MAX_Z)
        if family.mean and family.support is not ANGLE:
            errors = fit.posterior_predict(data[:10], seed=seed) - fit.posterior_epred(data[:10])
            yield Check("posterior_epred is the predictions' mean (z)", _compute_z_score(errors), MAX_Z)

    def _has_cdf(self) -> bool:
        if self.family.log_cdf is None or self.family.support.kind != "number":
            return False
        arguments = FamilyArguments(self.values)
        try:
            jax.eval_shape(lambda: tails.compute_log_cdf(self.family, arguments, self.responses[0]))
        except BrmxError:  # the NumPyro distribution does not implement `cdf`
            return False
        return True

    def _compile_with_gradient(self, function: Callable[..., Array]) -> Callable[..., tuple[Values, Array]]:
        def compute_total(predictors: Values, y: Array) -> tuple[Array, Array]:
            linear = {name: (link, predictors[name]) for name, link in self.links.items()}
            natural = {name: LINKS[link].inverse(eta) for name, (link, eta) in linear.items()}
            by_row = function(self.family, FamilyArguments(self.values | natural, linear), y)
            return by_row.sum(), by_row

        return _jit_unoptimized(jax.grad(compute_total, has_aux=True))

    def _evaluate(
        self, function_name: str, y: np.ndarray, offsets: Mapping[str, float] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return values as (points,) and gradients as (parameters, points), with the predictors offset."""
        offsets = offsets or {}
        predictors = {
            name: np.full(BATCH_SIZE, eta + offsets.get(name, 0.0)) for name, eta in self.predictors.items()
        }
        results = []
        for start in range(0, len(y), BATCH_SIZE):
            batch = y[start : start + BATCH_SIZE]
            gradients, by_row = self.functions[function_name](predictors, np.resize(batch, BATCH_SIZE))
            results.append(np.array([by_row, *(gradients[name] for name in self.links)])[:, : len(batch)])
        stacked = np.hstack(results)
        return stacked[0], stacked[1:]

    def _compute_bins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return bins low < y <= high that contain most draws, and their probabilities from the density."""
        values, counts = np.unique(self.responses, return_counts=True)
        atoms = values[counts > 10]
        if self.family.support.discrete:
            return atoms - 1, atoms, np.exp(self._evaluate("log_density", atoms)[0])
        edges = np.quantile(self.responses[~np.isin(self.responses, atoms)], np.linspace(0.005, 0.995, 21))
        nodes, weights = get_gauss_legendre_rule()
        points = edges[:-1] + nodes[:, None] * np.diff(edges)
        density = np.exp(self._evaluate("log_density", np.append(points, atoms))[0])
        areas = (weights[:, None] * density[: points.size].reshape(points.shape)).sum(0) * np.diff(edges)
        return (
            np.append(edges[:-1], atoms - 1e-12),
            np.append(edges[1:], atoms),
            np.append(areas, density[points.size :]),
        )

    def _compute_finite_difference(self, function_name: str, y: np.ndarray, dpar: Dpar) -> np.ndarray:
        above, _ = self._evaluate(function_name, y, {dpar.name: FINITE_DIFFERENCE_STEP})
        below, _ = self._evaluate(function_name, y, {dpar.name: -FINITE_DIFFERENCE_STEP})
        with np.errstate(invalid="ignore"):  # both are -inf in an empty tail
            return np.where(above == below, 0.0, above - below) / (2 * FINITE_DIFFERENCE_STEP)

    def _count_invalid_extremes(self, function_name: str, y: np.ndarray, dpar: Dpar) -> int:
        max_offset = EXTREME_MU_OFFSET if dpar.name == "mu" else EXTREME_DPAR_OFFSET
        invalid_count = 0
        for offset in (-max_offset, 0.0 if dpar.is_below_response else max_offset):
            values, gradients = self._evaluate(function_name, y, {dpar.name: offset})
            is_valid = np.isfinite(values)
            if function_name != "log_density":
                is_valid |= values == -np.inf
            invalid_count += np.sum(~(is_valid & np.isfinite(gradients).all(0)))
        return invalid_count


def _validate_values(family: Family, values: Mapping[str, float]) -> dict[str, float]:
    names = [dpar.name for dpar in family.dpars]
    if family.has_trials:
        names.append("trials")
    validate_names(f"parameter of the {family.name} family", values, names)
    if missing := [name for name in names if name not in values]:
        raise BrmxError(f"check_family() needs a value for '{missing[0]}'. Add it to values.")
    return {name: float(values[name]) for name in names}


def _build_samplers(
    family: Family, values: Mapping[str, float], rng: np.random.Generator
) -> dict[str, Callable[[], Array]]:
    """Return a function that draws `DRAW_COUNT` responses for each of the family's `random` and `sample`."""
    repeated = {name: np.full(DRAW_COUNT, value) for name, value in values.items()}
    samplers: dict[str, Callable[[], Array]] = {}
    if random := family.random:
        samplers["random"] = lambda: FamilyArguments(repeated).call(random, rng=rng)
    if sample := family.sample:
        compiled = _jit_unoptimized(lambda key, values: FamilyArguments(values).call(sample, key=key))
        samplers["sample"] = lambda: compiled(jax.random.key(rng.integers(2**31)), repeated)
    if not samplers:
        raise BrmxError(
            "check_family() needs draws. Pass distribution=, random= or sample= to custom_family()."
        )
    return samplers


def _select_unconstrained_link(dpar: Dpar) -> str:
    """Return a link under which every value of the linear predictor is valid, if there is one."""
    return dpar.link if LINKS[dpar.link].log else find_links(dpar.lower, dpar.upper)[0]


def _compute_z_score(errors: np.ndarray) -> float:
    """Return the absolute mean of `errors` in units of its standard error."""
    return float(abs(errors.mean()) / errors.std() * np.sqrt(errors.size))
