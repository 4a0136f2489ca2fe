"""The summary of a fit, in brms's layout."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from brmx.calls import public_api
from brmx.design.values import LOGICAL_LEVELS
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import compute_fit_convergence, get_convergence_warnings
from brmx.posterior.draws import compute_interval_probs, ngrps
from brmx.posterior.estimates import Estimates
from brmx.priors.rows import FACTOR_CLASSES
from brmx.terms.variables import COEFFICIENT_CLASSES

FOOTERS = {
    "sampling": (
        "Draws come from NUTS. Bulk_ESS and Tail_ESS are effective sample sizes for the centre and\n"
        "the tails; Rhat compares the chains, and is 1 when they agree."
    ),
    **{
        name: f"Draws come from a normal approximation ({name}), not from the posterior itself.\n"
        "Refit with algorithm='sampling' before you rely on them."
        for name in ("meanfield", "fullrank", "laplace")
    },
    "prior": "Draws come directly from the prior: the response was not used, except by default priors.",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """A fit's summary, as DataFrames under brms's names. `random` has one for each grouping factor."""

    header: dict[str, list[str]]
    random: dict[str, pd.DataFrame]
    ngrps: dict[str, int]
    fixed: pd.DataFrame
    spec_pars: pd.DataFrame
    splines: pd.DataFrame
    gp: pd.DataFrame
    cor_pars: pd.DataFrame
    mo: pd.DataFrame
    rescor_pars: pd.DataFrame
    other_pars: dict[str, pd.DataFrame]  # variables of classes that brms lacks, by the title of their table
    priors: pd.DataFrame | None
    footer: str
    problems: list[str]

    def _format_tables(self) -> list[tuple[str, pd.DataFrame]]:
        tables = (
            [] if self.priors is None else [("Priors:", self.priors.set_index("prior").rename_axis(None))]
        )
        tables += [
            ("Smoothing Spline Hyperparameters:", self.splines),
            ("Gaussian Process Hyperparameters:", self.gp),
            ("Correlation Structures:", self.cor_pars),
        ]
        for index, (group, table) in enumerate(self.random.items()):
            heading = "Multilevel Hyperparameters:\n" if index == 0 else ""
            tables.append((f"{heading}~{group} (Number of levels: {self.ngrps[group]})", table))
        tables += [
            ("Regression Coefficients:", self.fixed),
            ("Monotonic Simplex Parameters:", self.mo),
            *((f"{title}:", table) for title, table in self.other_pars.items()),
            ("Further Distributional Parameters:", self.spec_pars),
            ("Residual Correlations:", self.rescor_pars),
        ]
        return [(title, table.apply(_format_column)) for title, table in tables if len(table)]

    def _format_header(self) -> str:
        return "\n".join(f"{label:>7}: " + f"\n{'':9}".join(lines) for label, lines in self.header.items())

    def _format_notes(self) -> list[str]:
        return [self.footer, *(f"Warning: {problem}" for problem in self.problems)]

    def __repr__(self) -> str:
        tables = (f"{title}\n{_align_table(table)}" for title, table in self._format_tables())
        return "\n\n".join([self._format_header(), *tables, *self._format_notes()])

    def _repr_html_(self) -> str:
        tables = (
            f"<pre><b>{escape(title)}</b></pre>{table.to_html()}" for title, table in self._format_tables()
        )
        notes = (f"<p>{escape(note)}</p>" for note in self._format_notes())
        return "".join([f"<pre>{escape(self._format_header())}</pre>", *tables, *notes])


def _format_column(column: pd.Series) -> pd.Series:
    if column.dtype != float:
        return column
    digits = 0 if str(column.name).endswith("_ESS") else 2
    return column.map(lambda value: "NA" if np.isnan(value) else f"{value:.{digits}f}")


def _align_table(table: pd.DataFrame) -> str:
    lines = [["", *table.columns], *table.itertuples(name=None)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        " ".join([label.ljust(first), *map(str.rjust, cells, widths, strict=True)]) for label, *cells in lines
    )


@public_api
def summary(fit: Posterior, prob: float = 0.95, robust: bool = False, priors: bool = False) -> Summary:
    """Return estimates, intervals and convergence diagnostics, in brms's layout.

    Args:
        fit: A fitted model.
        prob: The probability mass of the central interval.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        priors: Whether to include the table of priors.
    """
    table = Estimates(robust, compute_interval_probs(prob)).build_table(
        [entry.value for entry in fit.summary_variables], (entry.label for entry in fit.summary_variables)
    )
    table.columns = ["Estimate", "Est.Error", f"l-{100 * prob:g}% CI", f"u-{100 * prob:g}% CI"]
    diagnostics = compute_fit_convergence(fit)
    if fit.algorithm in ("sampling", "prior"):  # an approximation's draws always look converged
        table["Rhat"], table["Bulk_ESS"], table["Tail_ESS"] = diagnostics
    classes = np.array([entry.class_ for entry in fit.summary_variables])
    groups = np.array([entry.group for entry in fit.summary_variables])
    titles = np.array(["" if entry.has_brms_class else entry.table_title for entry in fit.summary_variables])
    return Summary(
        header=_build_header(fit),
        random={term.name: table[groups == term.name] for term in fit.specification.groups},
        ngrps=ngrps(fit),
        fixed=table[np.isin(classes, COEFFICIENT_CLASSES)],
        splines=table[classes == "sds"],
        gp=table[np.isin(classes, ("sdgp", "lscale"))],
        cor_pars=table[classes == "autocor"],
        mo=table[classes == "simo"],
        rescor_pars=table[classes == "rescor"],
        spec_pars=table[classes == "dpar"],
        other_pars={title: table[titles == title] for title in dict.fromkeys(titles.tolist()) if title},
        priors=prior_summary(fit) if priors else None,
        footer=FOOTERS[fit.algorithm],
        problems=get_convergence_warnings(fit, diagnostics),
    )


def _build_header(fit: Posterior) -> dict[str, list[str]]:
    family, settings, warmup = fit.specification.family, fit.settings, fit.samples.warmup
    parts = fit.specification.split_by_response()
    header = {
        "Family": [f"{family.name}({', '.join(part.name for part in family.components)})".removesuffix("()")],
        "Links": [
            "; ".join(f"{name} = {part.family.get_dpar(name).link}" for name in part.predicted_dpars)
            for part in parts
        ],
        "Formula": list(fit.specification.formula_lines),
        "Success": [line for part in parts for line in _describe_success_level(part)],
        "Data": [f"data (Number of observations: {fit.observations})"],
        "Draws": [
            f"{settings.chains} chains, each with iter = {warmup + settings.draws}; "
            f"warmup = {warmup}; thin = {settings.thin};",
            f"total post-warmup draws = {fit.ndraws}",
            *_describe_transitions(fit),
        ],
    }
    if fit.algorithm != "sampling":
        source = "from the prior" if fit.algorithm == "prior" else f"APPROXIMATE ({fit.algorithm})"
        header["Draws"] = [f"{fit.ndraws} independent draws, {source}"]
    return {label: lines for label, lines in header.items() if lines}


def _describe_transitions(fit: Posterior) -> list[str]:
    """Return lines on what the sampler did beyond one transition for each iteration."""
    samples, lines = fit.samples, []
    if samples.transitions_per_draw > fit.settings.thin:
        qualifier = "up to " if fit.settings.imputations > 1 else ""
        lines.append(f"each draw is the last of {qualifier}{samples.transitions_per_draw} transitions")
    if samples.discarded_divergences:
        count = samples.discarded_divergences
        lines.append(f"resampled with a smaller step size after {count} draws of the first run diverged")
    return lines


def _describe_success_level(specification: ModelSpecification) -> list[str]:
    """Name the level whose probability is modelled, unless the coding of the response makes it obvious."""
    categories = specification.response.categories
    is_binary = specification.family.support.kind in ("binary", "number")
    if not categories or not is_binary or categories.labels in (("0", "1"), LOGICAL_LEVELS):
        return []
    failure, success = categories.labels
    return [f"{specification.response_name} = '{success}' (failure: '{failure}')"]


@public_api
def prior_summary(fit: Posterior) -> pd.DataFrame:
    """Return the priors that the fit used. As in brms, correlations are listed by their Cholesky factor.

    Args:
        fit: A fitted model.
    """
    order = ("class", "group", "resp", "dpar", "nlpar", "coef")
    table = fit.specification.priors.to_frame(order)
    is_correlation = table["class"].isin(FACTOR_CLASSES)
    table.loc[is_correlation, "prior"] = table["prior"].str.replace(
        r"^lkj\w*", "lkj_corr_cholesky", regex=True
    )
    table["class"] = table["class"].replace(FACTOR_CLASSES)
    return table.sort_values(list(order), key=lambda column: column.str.lower(), ignore_index=True)
