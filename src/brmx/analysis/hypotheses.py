"""Evidence for and against hypotheses about the parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from brmx.analysis.evidence import Evidence, compute_posterior_odds, compute_savage_dickey_ratio
from brmx.analysis.hypothesis_expression import HypothesisExpression
from brmx.analysis.pooling import get_group_term
from brmx.arrays import Values
from brmx.calls import public_api, validate_names, validate_probability
from brmx.design.labels import make_labels_unique
from brmx.errors import BrmxError, make_unknown_name_error, warn
from brmx.posterior import coefficients
from brmx.posterior.container import Posterior
from brmx.posterior.draws import get_parameter_draws
from brmx.posterior.estimates import Estimates
from brmx.posterior.independent_prior import get_summary_prior_draws

type HypothesisTexts = str | Sequence[str] | Mapping[str, str]
type LabelledExpressions = list[tuple[str, HypothesisExpression]]

LEVEL_EXTRACTORS = {"ranef": coefficients.ranef, "coef": coefficients.coef}
ERROR_WARNING_THRESHOLD = 0.15  # for the standard error of the logarithm of an evidence ratio
COLUMNS = ["Hypothesis", "Estimate", "Est.Error", "CI.Lower", "CI.Upper", "Evid.Ratio", "Post.Prob", "Star"]


@dataclass(frozen=True)
class Contrast:
    """Draws of a hypothesis's left side minus its right side."""

    label: str
    expression: HypothesisExpression
    draws: np.ndarray  # (draws,)
    evidence: Evidence
    prior_draws: np.ndarray | None = None  # (draws,)
    level: str | None = None

    @property
    def qualified_label(self) -> str:
        return self.label if self.level is None else f"{self.label} [{self.level}]"

    def summarise(self, alpha: float, robust: bool = False) -> np.ndarray:
        """Return the estimate, its error, and the lower and upper limits of the interval.

        An inequality's interval has `alpha` in each tail, so one limit is that of the one-sided test.
        """
        tail = alpha / 2 if self.expression.relation == "=" else alpha
        return Estimates(robust, (tail, 1 - tail))(self.draws)

    def build_row(self, alpha: float, robust: bool) -> list[object]:
        """Return the values for `COLUMNS`."""
        estimate, error, lower, upper = self.summarise(alpha, robust)
        ratio, probability = self.evidence.ratio, self.evidence.probability
        is_starred = not lower <= 0 <= upper if self.expression.relation == "=" else probability > 1 - alpha
        return [self.label, estimate, error, lower, upper, ratio, probability, "*" if is_starred else ""]


@public_api
def hypothesis(
    fit: Posterior,
    hypothesis: HypothesisTexts,
    class_: str | None = "b",
    group: str = "",
    scope: str = "standard",
    alpha: float = 0.05,
    robust: bool = False,
    summary: bool = True,
) -> pd.DataFrame:
    """Evaluate hypotheses such as "x > 0" or "x:z = 2 * x".

    The evidence ratio of an equality requires a model fitted with `sample_prior="yes"`.

    Args:
        fit: The fitted model.
        hypothesis: A statement, a list of statements, or a dict from labels to statements.
        class_: The class of the variables, such as "sd", which is the prefix of their names.
        group: The grouping factor for `scope`, or the one that follows `class_` in the prefix.
        scope: "standard", or "coef" or "ranef" to evaluate the statements for each level of `group`.
        alpha: The probability outside the interval: in total for an equality, per tail for an inequality.
        robust: Whether to use the median and MAD instead of the mean and standard deviation.
        summary: If False, return the draws of each left side minus its right side, one column each.

    Returns:
        A table with one row per hypothesis. It has the additional column "Evid.Bound" if the draws support
        only a bound on a ratio. `attrs["evidence_error"]` holds the Monte Carlo standard error of each
        ratio's logarithm.
    """
    validate_probability("alpha", alpha)
    contrasts = build_contrasts(fit, hypothesis, class_, group, scope, needs_evidence=summary)
    if not summary:
        labels = make_labels_unique([contrast.qualified_label for contrast in contrasts])
        return pd.DataFrame(
            {label: contrast.draws for label, contrast in zip(labels, contrasts, strict=True)}
        )
    table = pd.DataFrame([contrast.build_row(alpha, robust) for contrast in contrasts], columns=COLUMNS)
    if scope in LEVEL_EXTRACTORS:
        table.insert(0, "Group", [contrast.level for contrast in contrasts])
    bounds = [contrast.evidence.bound for contrast in contrasts]
    if any(bounds):
        table["Evid.Bound"] = bounds
    table.attrs["evidence_error"] = tuple(contrast.evidence.error for contrast in contrasts)
    return table


def build_contrasts(
    fit: Posterior,
    texts: HypothesisTexts,
    class_: str | None,
    group: str,
    scope: str,
    needs_evidence: bool = True,
) -> list[Contrast]:
    """Evaluate the hypotheses `texts`. Savage-Dickey ratios are computed only if `needs_evidence`."""
    validate_names("scope", [scope], ["standard", *LEVEL_EXTRACTORS])
    if isinstance(texts, Mapping):
        expressions = [(str(label), HypothesisExpression.parse(text)) for label, text in texts.items()]
    else:
        parsed = map(HypothesisExpression.parse, np.ravel(texts).tolist())
        expressions = [(str(expression), expression) for expression in parsed]
    if not expressions:
        raise BrmxError("Give at least one hypothesis, such as 'x > 0'.")
    if scope in LEVEL_EXTRACTORS:
        return list(_generate_level_contrasts(fit, expressions, group, scope))
    return list(_generate_standard_contrasts(fit, expressions, class_, group, needs_evidence))


def _generate_standard_contrasts(
    fit: Posterior, expressions: LabelledExpressions, class_: str | None, group: str, needs_evidence: bool
) -> Iterator[Contrast]:
    draws = get_parameter_draws(fit)
    full_names = _resolve_variable_names(fit, list(draws), class_, group)
    summary_prior = {variable.name: variable.value for variable in get_summary_prior_draws(fit)}
    missing = np.full(fit.ndraws, np.nan)
    posterior_by_name = {name: draws[full_name] for name, full_name in full_names.items()}
    prior_by_name = {name: summary_prior.get(full_name, missing) for name, full_name in full_names.items()}
    for label, expression in expressions:
        difference = _evaluate_on_draws(expression, posterior_by_name)
        prior_difference = expression.evaluate(prior_by_name.__getitem__)
        has_prior = bool(np.isfinite(prior_difference).all())
        evidence = _compute_one_sided_evidence(expression, difference)
        if expression.relation == "=" and has_prior and needs_evidence:
            evaluate = partial(_evaluate_on_values, fit, expression, full_names)
            evidence = compute_savage_dickey_ratio(fit, evaluate, prior_difference)
            _warn_if_imprecise(label, evidence)
        yield Contrast(label, expression, difference, evidence, prior_difference if has_prior else None)


def _generate_level_contrasts(
    fit: Posterior, expressions: LabelledExpressions, group: str, scope: str
) -> Iterator[Contrast]:
    term = get_group_term(fit, group)
    tables = LEVEL_EXTRACTORS[scope](fit, summary=False, groups=term.name)[term.name]
    draws_by_name = {name: table.to_numpy().T for name, table in tables.items()}
    for label, expression in expressions:
        differences = _evaluate_on_draws(expression, draws_by_name)
        for level, draws in zip(term.grouping.levels, differences, strict=True):
            evidence = _compute_one_sided_evidence(expression, draws)
            yield Contrast(label, expression, draws, evidence, level=level)


def _resolve_variable_names(
    fit: Posterior, names: list[str], class_: str | None, group: str
) -> dict[str, str]:
    """Map each name that a hypothesis may use to one of the full variable `names`."""
    prefix = f"{class_}_" if class_ else ""
    if group:
        prefix += f"{group}__"
    full_names = {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}
    if class_ == "b" and not group:  # the default also accepts every full name
        full_names = {variable.label: variable.name for variable in fit.population} | full_names
        full_names |= {name: name for name in names if name not in full_names}
    if not full_names:
        raise BrmxError(
            f"No variable starts with '{prefix}'. Check class_ and group against variables(), "
            "or pass scope='coef' to evaluate the hypothesis for each level of a group."
        )
    return full_names


def _evaluate_on_draws(expression: HypothesisExpression, draws_by_name: dict[str, np.ndarray]) -> np.ndarray:
    """Evaluate and validate `expression` on arrays of shape (draws,) or (levels, draws)."""

    def get_draws(name: str) -> np.ndarray:
        if name not in draws_by_name:
            raise make_unknown_name_error("variable in a hypothesis", name, draws_by_name)
        return draws_by_name[name]

    difference = expression.evaluate(get_draws)
    if difference.ndim == 0:
        raise BrmxError(f"The hypothesis '{expression}' names no variable. Write one such as 'x > 0'.")
    if not np.isfinite(difference).all():
        raise BrmxError(
            f"'{expression}' is infinite or not a number in some draws. Check its logs and divisions."
        )
    return difference


def _evaluate_on_values(
    fit: Posterior, expression: HypothesisExpression, full_names: dict[str, str], values: Values
) -> np.ndarray:
    """Evaluate `expression` on the model's parameter `values`, whose last axis is the draw."""
    with np.errstate(invalid="ignore"):  # variables that the hypothesis does not name can have flat priors
        draws_by_name = {
            variable.name: variable.value for variable in fit.specification.get_summary_variables(values)
        }
    return expression.evaluate(lambda name: draws_by_name[full_names[name]])


def _compute_one_sided_evidence(expression: HypothesisExpression, draws: np.ndarray) -> Evidence:
    if expression.relation == "=":
        return Evidence()
    return compute_posterior_odds(-draws if expression.relation == "<" else draws)


def _warn_if_imprecise(label: str, evidence: Evidence) -> None:
    if evidence.bound:
        warn(
            f"The evidence ratio of '{label}' is only a bound, {evidence.bound}, because too few draws lie "
            "near that value. A larger iter tightens it."
        )
    elif np.isnan(evidence.ratio):
        warn(f"'{label}' has no evidence ratio: its prior density is zero, infinite or cannot be estimated.")
    elif evidence.error > ERROR_WARNING_THRESHOLD:
        warn(
            f"The evidence ratio of '{label}' has a Monte Carlo error of {evidence.error:.0%}. "
            "A larger iter reduces it."
        )
