"""Group effects whose levels are stratified by `by`, correlated by `cov`, or Student-t."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.errors import BrmxError
from brmx.latent.priors import (
    IidPrior,
    KnownCovariancePrior,
    LatentPrior,
    LevelCovariance,
    StratifiedPrior,
    StudentTPrior,
)
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.terms.conditionals import LevelConditionals
from brmx.terms.group_components import Effect
from brmx.terms.groups import GroupLevelTerm, ParsedGroupTerms, get_block_sizes, partition_by_id
from brmx.terms.known_covariance import KnownCovariance
from brmx.terms.new_levels import NewLevels
from brmx.terms.strata import Strata
from brmx.terms.variables import SummaryVariable

INITIAL_DF = np.array([10.0])


@dataclass(frozen=True)
class StructuredGroupLevelTerm(GroupLevelTerm):
    """Group effects with a `level_prior`. The three masks have the shape (effects,).

    Below, `v` is the effects with their Cholesky factor divided out, as (effects, levels, draws).
    """

    strata: Strata | None
    known_covariance: KnownCovariance | None
    sd_indices: np.ndarray  # (effects, strata): indices into `sd_effects`
    is_stratified: np.ndarray
    has_known_covariance: np.ndarray
    is_student_t: np.ndarray

    @cached_property
    def sd_effects(self) -> list[Effect]:
        labels = self.strata.labels if self.strata else ()
        by_index = {
            index: replace(
                self.effects[effect], stratum=labels[stratum] if self.is_stratified[effect] else ""
            )
            for (effect, stratum), index in np.ndenumerate(self.sd_indices)
        }
        return [by_index[index] for index in sorted(by_index)]

    @property
    def level_prior(self) -> LatentPrior:
        prior: LatentPrior = IidPrior()
        if self.known_covariance:
            prior = KnownCovariancePrior(
                LevelCovariance(self.known_covariance.cholesky_factor, self.has_known_covariance)
            )
        if self.strata:
            prior = StratifiedPrior(prior, self.strata.level_strata, self.is_stratified)
        return StudentTPrior(prior, self.is_student_t) if self.is_student_t.any() else prior

    @property
    def has_normal_conditionals(self) -> bool:
        return super().has_normal_conditionals and not self._has_correlated_student_t

    @property
    def _has_correlated_student_t(self) -> bool:
        return bool((self.has_known_covariance & self.is_student_t).any())

    @property
    def _level_strata(self) -> np.ndarray:
        return self.strata.level_strata if self.strata else np.zeros(len(self.grouping.levels), int)

    @property
    def _sd_multipliers(self) -> np.ndarray:
        """The factor by which the known covariance's scale multiplies each effect's standard deviation."""
        scale = self.known_covariance.scale if self.known_covariance else 1.0
        return np.where(self.has_known_covariance, scale, 1.0)

    @property
    def _df_name(self) -> str:
        return f"df_{self.name}"

    def get_default_priors(self) -> list[Prior]:
        rows = super().get_default_priors()
        if self.is_student_t.any():
            rows.append(Prior("gamma(2, 0.1)", Key("df", group=self.name), lb=1.0))
        return rows

    def _compute_initial_sd(self) -> np.ndarray:
        initial_sd = np.empty(len(self.sd_effects))
        initial_sd[self.sd_indices] = (super()._compute_initial_sd() / self._sd_multipliers)[:, None]
        return initial_sd

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        parameters = super().build_parameters(priors)
        if self.is_student_t.any():
            prior = priors.resolve_scalar(Key("df", group=self.name))
            parameters.append(Scalars(self._df_name, (self._df_name,), (prior,), INITIAL_DF, INITIAL_DF))
        return parameters

    def get_degrees_of_freedom(self, values: Values) -> Array | None:
        return values[self._df_name][0] if self.is_student_t.any() else None

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        variables = super().get_summary_variables(values)
        if (df := self.get_degrees_of_freedom(values)) is not None:
            variables.append(SummaryVariable(self._df_name, "df", "df", df, self.name))
        return variables

    def compute_cholesky_factor(self, values: Values) -> Array:
        """Return the factor for one draw: (effects, effects), or (effects, effects, strata) with `by`."""
        joint_factor = super().compute_cholesky_factor(values)
        factor = joint_factor[self.sd_indices[:, None], self.sd_indices] * self._sd_multipliers[:, None, None]
        return factor if self.strata else factor[..., 0]

    def _compute_stratum_factor(self, values: Values, stratum: int) -> np.ndarray:
        """Return the (effects, effects, draws) Cholesky factor of the levels in `stratum`."""
        factor = self._build_block_cholesky(values).select_effects(self.sd_indices[:, stratum])
        return factor.scale_effects(self._sd_multipliers[:, None]).to_dense()

    def _apply_factors(
        self, values: Values, vectors: np.ndarray, strata: np.ndarray, inverse: bool = False
    ) -> np.ndarray:
        """Multiply (effects, levels, draws) `vectors` by each level's Cholesky factor, or by its inverse."""
        result = np.empty_like(vectors)
        for stratum in np.unique(strata):
            factor = self._compute_stratum_factor(values, stratum)
            if inverse:
                factor = np.linalg.pinv(factor.T).T
            result[:, strata == stratum] = np.einsum("abs,bjs->ajs", factor, vectors[:, strata == stratum])
        return result

    def sample_effects(self, values: Values) -> Array:
        import numpyro

        v = self._sample_normals()
        if self.known_covariance:
            v = jnp.where(self.has_known_covariance[:, None], v @ self.known_covariance.cholesky_factor.T, v)
        effects = (jnp.atleast_3d(self.compute_cholesky_factor(values))[..., self._level_strata] * v).sum(1)
        if (df := self.get_degrees_of_freedom(values)) is None:
            return effects
        gamma = numpyro.distributions.Gamma(df / 2, df / 2).expand(v.shape[1:]).to_event(1)
        precisions = numpyro.sample(f"w_{self.name}", gamma)
        return jnp.where(self.is_student_t[:, None], effects * precisions**-0.5, effects)

    def draw_fitted_effects(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        v, is_correlated = self._draw_fitted_normals(values, rng), self.has_known_covariance
        if self.known_covariance:
            v[is_correlated] = self.known_covariance.cholesky_factor @ v[is_correlated]
        effects = self._apply_factors(values, v, self._level_strata)
        if (df := self.get_degrees_of_freedom(values)) is not None:
            effects[self.is_student_t] /= np.sqrt(rng.chisquare(df, effects.shape[1:]) / df)
        return effects

    def compute_conditionals(
        self, values: Values, effects: np.ndarray, rng: np.random.Generator
    ) -> LevelConditionals:
        """Return normal conditionals. Student-t levels' mixing variables are drawn given the effects."""
        stratum_count, is_correlated = self.sd_indices.shape[1], self.has_known_covariance
        factors = [self._compute_stratum_factor(values, stratum) for stratum in range(stratum_count)]
        v = self._apply_factors(values, effects, self._level_strata, inverse=True)
        residuals, multipliers = effects, np.ones(effects.shape)
        if self.known_covariance:
            inverse_factor = np.linalg.inv(self.known_covariance.cholesky_factor)
            precision = inverse_factor.T @ inverse_factor
            v[is_correlated] = (precision / np.diag(precision)[:, None]) @ v[is_correlated]
            multipliers[is_correlated] = np.diag(precision)[:, None] ** -0.5
            residuals = self._apply_factors(values, v, self._level_strata)
        if (df := self.get_degrees_of_freedom(values)) is not None:
            chi_squares = rng.chisquare(df + self.is_student_t.sum(), effects.shape[1:])
            squared_norms = np.square(v[self.is_student_t]).sum(0)
            multipliers[self.is_student_t] = np.sqrt((df + squared_norms) / chi_squares)
        return LevelConditionals(
            residuals, np.stack(factors, 2), self._level_strata, multipliers, self.known_covariance is None
        )

    def assign_new_strata(
        self, frame: pd.DataFrame, index: np.ndarray, labels: tuple[str, ...]
    ) -> np.ndarray:
        if not self.strata:
            return super().assign_new_strata(frame, index, labels)
        return self.strata.assign_levels(frame, index - len(self.grouping.levels), labels, self.name)

    def get_stratum_levels(self, stratum: int) -> np.ndarray:
        return np.flatnonzero(self._level_strata == stratum)

    def draw_new_effects(self, values: Values, fitted: np.ndarray, new: NewLevels) -> np.ndarray:
        selected, is_correlated = new.select_draws(values), self.has_known_covariance
        v = new.generate_normals(new.cells, len(self.effects))
        if self.known_covariance and (is_listed := np.isin(new.labels, self.known_covariance.labels)).any():
            listed_labels = list(compress(new.labels, is_listed))
            weights, noise_factor, sources = self.known_covariance.condition_on_fitted(listed_labels)
            if weights.any() and self._has_correlated_student_t:
                raise BrmxError(
                    f"New levels of '{self.name}' cannot be drawn given related Student-t ones. Pass "
                    "sample_new_levels='uncertainty', or re_formula='NA'."
                )
            fitted_v = self._apply_factors(selected, fitted[..., new.draws], self._level_strata, inverse=True)
            normals = new.generate_normals([(label,) for label in sources], len(self.effects))
            v[np.ix_(is_correlated, is_listed)] = (
                weights @ fitted_v[is_correlated] + noise_factor @ normals[is_correlated]
            )
        effects = self._apply_factors(selected, v, new.strata)
        if (df := self.get_degrees_of_freedom(values)) is not None:
            precisions = new.generate("mixing", new.cells, lambda rng, _: rng.chisquare(df) / df)
            effects[self.is_student_t] /= np.sqrt(precisions)
        return effects


def build_group_term(
    terms: ParsedGroupTerms, frame: pd.DataFrame, data2: Mapping[str, pd.DataFrame]
) -> GroupLevelTerm:
    """Build the term of one grouping factor from all the parsed `terms` that name it."""
    groups = GroupLevelTerm.from_data(terms, frame)
    by = _get_shared_argument((term.options.by for _, term in terms), "by", groups.name)
    cov = _get_shared_argument((term.options.cov for _, term in terms), "cov", groups.name)
    if not (by or cov or any(term.options.is_student for _, term in terms)):
        return groups
    strata = Strata.from_data(by, groups.grouping, frame) if by else None
    stratum_count = len(strata.labels) if strata else 1
    components = iter(groups.components)
    block_sizes: list[int] = []
    sd_indices, flags_by_effect = [], []
    for linked_terms in partition_by_id(terms):
        flags = _get_shared_flags(linked_terms, groups.name)
        is_stratified, _, _ = flags
        effect_count = sum(next(components).effect_count for _ in linked_terms)
        copy_count = stratum_count if is_stratified else 1
        stratum_offsets = effect_count * (np.arange(stratum_count) % copy_count)
        sd_indices.append(sum(block_sizes) + np.arange(effect_count)[:, None] + stratum_offsets)
        block_sizes += get_block_sizes(linked_terms, effect_count) * copy_count
        flags_by_effect += [flags] * effect_count
    return StructuredGroupLevelTerm(
        groups.grouping,
        groups.components,
        tuple(block_sizes),
        strata,
        KnownCovariance.from_data(cov, groups.grouping, data2) if cov else None,
        np.vstack(sd_indices),
        *np.array(flags_by_effect).T,
    )


def _get_shared_flags(linked_terms: ParsedGroupTerms, group: str) -> tuple[bool, bool, bool]:
    """Return whether terms with one id are stratified, have a known covariance, and are Student-t."""
    flags = {
        (bool(term.options.by), bool(term.options.cov), term.options.is_student) for _, term in linked_terms
    }
    if len(flags) > 1:
        raise BrmxError(
            f"The terms of '{group}' with the id '{linked_terms[0][1].id}' are correlated, so they must "
            "have the same by, cov and dist. Repeat those in each."
        )
    return flags.pop()


def _get_shared_argument[T](values: Iterable[T], argument: str, group: str) -> T | None:
    """Return the one non-empty value of an argument of `gr()`, or None if there is none."""
    unique_values = set(filter(None, values))
    if len(unique_values) > 1:
        raise BrmxError(
            f"The terms of '{group}' give {argument} different values. Use one, or copy the grouping column "
            "under another name for the other."
        )
    return next(iter(unique_values), None)
