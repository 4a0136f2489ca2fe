"""`horseshoe()` and `R2D2()`: priors under which a predictor's coefficients share one global scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, Scalar, Values
from brmx.errors import BrmxError
from brmx.formula import Call, Expression, Literal, bind_arguments, parse
from brmx.formula.arithmetic import evaluate_flag, evaluate_number
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.priors.scalar import ScalarPrior
from brmx.priors.table import PriorTable
from brmx.terms.base import LinearPredictor, PredictorTerm
from brmx.terms.variables import SummaryVariable

# The settings of each prior, in the order of its arguments. None means that a setting has no default.
DEFAULTS: dict[str, dict[str, float | None]] = {
    "horseshoe": {
        "df": 1,
        "scale_global": 1,
        "df_global": 1,
        "scale_slab": 2,
        "df_slab": 4,
        "par_ratio": None,
    },
    "R2D2": {"mean_R2": 0.5, "prec_R2": 2, "cons_D2": 0.5},
}


@dataclass(frozen=True)
class Shrinkage(PredictorTerm, ABC):
    """Entries of other terms' parameters are standard normals, or ones, times this term's scales."""

    targets: dict[str, tuple[int, ...]]  # the indices of those entries, by the name of the parameter
    labels: tuple[str, ...]
    settings: dict[str, float]
    sigma_name: str | None  # the parameter that multiplies the global scale

    @abstractmethod
    def compute_scales(self, values: Values) -> Array:
        """Return the scale of each of `labels`."""

    def transform_parameter(self, parameter: Parameter) -> Parameter:
        if not isinstance(parameter, Scalars) or parameter.name not in self.targets:
            return parameter
        indices = self.targets[parameter.name]
        is_shrunken = np.isin(np.arange(len(parameter.labels)), indices)
        pairs = zip(parameter.labels, is_shrunken, strict=True)
        return replace(
            parameter,
            name=f"z{parameter.name}",
            derived_name=parameter.derived_name or parameter.name,
            labels=tuple(f"z{label}" if is_target else label for label, is_target in pairs),
            initial_values=np.where(is_shrunken, 0.0, parameter.initial_values),
            initial_scales=np.where(is_shrunken, 0.5, parameter.initial_scales),
        )

    def compute_derived_parameters(self, values: Values) -> Values:
        scales = self.compute_scales(values)
        derived, start = {self.predictor.add_suffix("shrunken_scales"): scales}, 0
        for name, indices in self.targets.items():
            stop = start + len(indices)
            entries = values[f"z{name}"].at[np.array(indices)]
            derived[name] = entries.multiply(scales[start:stop], unique_indices=True)
            start = stop
        return derived

    def get_auxiliary_draws(self, values: Values) -> Values:
        scales = self._get_value(values, "shrunken_scales")
        return {f"sd{label}": scale for label, scale in zip(self.labels, scales, strict=True)}

    def _get_value(self, values: Values, name: str) -> Array:
        return values[self.predictor.add_suffix(name)]

    def _get_sigma(self, values: Values) -> Scalar:
        return values[self.sigma_name][0] if self.sigma_name else 1.0

    def _build_scalars(self, name: str, prior: ScalarPrior, initial_value: float, count: int = 0) -> Scalars:
        """Return a vector parameter of length `count`, or a scalar one if `count` is 0."""
        name = self.predictor.add_suffix(name)
        labels = tuple(f"{name}[{index + 1}]" for index in range(count)) or (name,)
        initial_values = np.full(len(labels), initial_value)
        return Scalars(name, labels, (prior,) * len(labels), initial_values, initial_values)

    def _create_variable(self, name: str, value: Array) -> SummaryVariable:
        name = self.predictor.add_suffix(name)
        return SummaryVariable(name, "shrinkage", name, value)


@dataclass(frozen=True)
class Horseshoe(Shrinkage):
    """Piironen and Vehtari's (2017) regularised horseshoe. The slab's width does not scale with sigma."""

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        settings = self.settings
        global_prior = ScalarPrior(
            "student_t", (settings["df_global"], 0.0, settings["scale_global"]), lower=0.0
        )
        slab_prior = ScalarPrior("inv_gamma", (settings["df_slab"] / 2,) * 2, lower=0.0)
        local_prior = ScalarPrior("student_t", (settings["df"], 0.0, 1.0), lower=0.0)
        return [
            self._build_scalars("hs_overall", global_prior, 0.3 * settings["scale_global"]),
            self._build_scalars("hs_slab", slab_prior, 1.0),
            self._build_scalars("hs_local", local_prior, 1.0, len(self.labels)),
        ]

    def _compute_global_scale(self, values: Values) -> Array:
        return self._get_value(values, "hs_overall")[0] * self._get_sigma(values)

    def compute_scales(self, values: Values) -> Array:
        slab_variance = self.settings["scale_slab"] ** 2 * self._get_value(values, "hs_slab")
        unregularised = self._compute_global_scale(values) * self._get_value(values, "hs_local")
        return (1 / slab_variance + unregularised**-2) ** -0.5

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        return [
            self._create_variable("hs_global", self._compute_global_scale(values)),
            self._create_variable("hs_slab", self._get_value(values, "hs_slab")[0]),
        ]


@dataclass(frozen=True)
class R2D2(Shrinkage):
    """Zhang et al.'s (2022) prior. The Dirichlet shares are independent gammas, divided by their sum."""

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        mean, precision, concentration = (self.settings[name] for name in DEFAULTS["R2D2"])
        r_squared_prior = ScalarPrior("beta", (mean * precision, (1 - mean) * precision), 0.0, 1.0)
        share_prior = ScalarPrior("gamma", (concentration, 1.0), lower=0.0)
        return [
            self._build_scalars("R2D2_R2", r_squared_prior, mean),
            self._build_scalars("R2D2_share", share_prior, concentration, len(self.labels)),
        ]

    def _compute_total_variance(self, values: Values) -> Array:
        r_squared = self._get_value(values, "R2D2_R2")[0]
        return r_squared / (1 - r_squared) * self._get_sigma(values) ** 2

    def compute_scales(self, values: Values) -> Array:
        shares = self._get_value(values, "R2D2_share")
        return jnp.sqrt(shares / shares.sum() * self._compute_total_variance(values))

    def get_auxiliary_draws(self, values: Values) -> Values:
        variance = {self.predictor.add_suffix("R2D2_tau2"): self._compute_total_variance(values)}
        return variance | super().get_auxiliary_draws(values)

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        return [self._create_variable("R2D2_R2", self._get_value(values, "R2D2_R2")[0])]


def build_shrinkage_terms(
    predictors: Sequence[LinearPredictor], parameters: Sequence[Parameter], row_count: int
) -> list[Shrinkage]:
    """Build one term for each linear predictor that has a shrinkage prior."""
    scalars = {parameter.name: parameter for parameter in parameters if isinstance(parameter, Scalars)}
    terms = []
    for predictor in predictors:
        if not predictor.latent_name and (term := _build_term(predictor, scalars, row_count)):
            terms.append(term)
    target_names = [name for term in terms for name in term.targets]
    if len(set(target_names)) < len(target_names):
        raise BrmxError("Only one formula can put a shrinkage prior on the sds of a grouping factor.")
    return terms


def _build_term(predictor: LinearPredictor, scalars: dict[str, Scalars], row_count: int) -> Shrinkage | None:
    targets: dict[str, tuple[int, ...]] = {}
    labels, prior_texts = [], []
    for name, parameter in scalars.items():
        for index, prior in enumerate(parameter.priors):
            if prior.shrinkage and prior.shrinkage.key == predictor.get_prior_key(prior.shrinkage.key.class_):
                targets[name] = (*targets.get(name, ()), index)
                labels.append(parameter.labels[index])
                prior_texts.append(prior.shrinkage.prior)
    if not targets:
        return None
    call = _select_main_call(list(dict.fromkeys(prior_texts)))
    settings, is_autoscaled = _read_settings(call, row_count)
    sigma_name = None
    if is_autoscaled and predictor.dpar == "mu":
        sigma = scalars.get(predictor.qualify_name("sigma"))
        if sigma is not None and sigma.priors[0] != ScalarPrior("constant", (0.0,)):
            sigma_name = sigma.name
    term_class = Horseshoe if call.function == "horseshoe" else R2D2
    return term_class(predictor, targets, tuple(labels), settings, sigma_name)


def _bind_prior_arguments(call: Call) -> dict[str, Expression]:
    return bind_arguments(call, *DEFAULTS[call.function], "autoscale", "main")


def _select_main_call(prior_texts: list[str]) -> Call:
    """Return the prior whose settings apply, among the shrinkage priors of one predictor."""
    calls = [call for call in map(parse, prior_texts) if isinstance(call, Call)]
    if len(calls) == 1:
        return calls[0]
    main_calls = [
        call for call in calls if evaluate_flag(_bind_prior_arguments(call).get("main", Literal(False)))
    ]
    if len(main_calls) != 1 or len({call.function for call in calls}) > 1:
        raise BrmxError(
            f"The priors {' and '.join(prior_texts)} share one scale, so they must be of one kind, and "
            "exactly one must say main = TRUE."
        )
    return main_calls[0]


def _read_settings(call: Call, row_count: int) -> tuple[dict[str, float], bool]:
    """Return the numeric settings of a shrinkage prior, and its flag `autoscale`."""
    arguments = {name: value for name, value in _bind_prior_arguments(call).items() if value != Literal(None)}
    settings = {}
    for name, default in DEFAULTS[call.function].items():
        if name in arguments:
            settings[name] = evaluate_number(arguments[name])
        elif default is not None:
            settings[name] = float(default)
    if min(settings.values()) <= 0 or settings.get("mean_R2", 0) >= 1:
        raise BrmxError(f"In {call}, every number must be positive, and mean_R2 must be below 1.")
    if "par_ratio" in settings:
        settings["scale_global"] = settings["par_ratio"] / sqrt(row_count)
    return settings, evaluate_flag(arguments.get("autoscale", Literal(True)))
