"""All the effects that vary over one grouping factor, from every formula of a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.design import Grouping, Matrix
from brmx.design.grouping import PooledGrouping
from brmx.design.labels import make_labels_unique
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Expression, GroupTerm, TermList, get_operands, parse
from brmx.latent.priors import LatentPrior
from brmx.parameters.base import Parameter
from brmx.parameters.correlation import LKJ_NAMES, Correlation, extract_correlations
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import LinearPredictor, Term
from brmx.terms.cholesky import BlockCholesky
from brmx.terms.conditionals import LevelConditionals
from brmx.terms.group_components import Effect, GroupLevelComponent
from brmx.terms.limits import check_correlated_effects
from brmx.terms.new_levels import NewLevels
from brmx.terms.variables import SummaryVariable

type ParsedGroupTerms = Sequence[tuple[LinearPredictor, GroupTerm]]


@dataclass(frozen=True)
class GroupLevelTerm(Term):
    """Group effects whose levels are independent and normal. Subclasses have other distributions."""

    grouping: Grouping
    components: tuple[GroupLevelComponent, ...]
    block_sizes: tuple[int, ...]  # a partition of `sd_effects`, in order, into correlated sets

    @classmethod
    def from_data(cls, terms: ParsedGroupTerms, frame: pd.DataFrame) -> GroupLevelTerm:
        components, block_sizes = [], []
        for linked_terms in partition_by_id(terms):
            linked = [GroupLevelComponent.from_data(*pair, frame) for pair in linked_terms]
            components += linked
            block_sizes += get_block_sizes(linked_terms, sum(component.effect_count for component in linked))
        _, first = terms[0]
        check_correlated_effects(max(block_sizes), first.group)
        if any(term.factors != first.factors for _, term in terms):
            raise BrmxError(f"Two grouping factors would be named '{first.group}'. Rename a column.")
        if first.options.members:
            grouping: Grouping = PooledGrouping.from_data(first.options.members, frame)
        else:
            grouping = Grouping.from_data(first.factors, frame)
        groups = cls(grouping, tuple(components), tuple(block_sizes))
        labels = [effect.label for effect in groups.effects]
        for label in labels:
            if labels.count(label) > 1:
                raise BrmxError(
                    f"'{label}' varies over '{groups.name}' twice. Every group term includes an intercept "
                    f"unless it starts with 0, as in (1 | {groups.name}) + (0 + x | {groups.name})."
                )
        return groups

    @property
    def name(self) -> str:
        return self.grouping.name

    @cached_property
    def effects(self) -> list[Effect]:
        return [
            Effect(component.predictor, coef)
            for component in self.components
            for coef in component.matrix.names
        ]

    @property
    def sd_effects(self) -> list[Effect]:
        """The effect that each standard deviation belongs to."""
        return self.effects

    @property
    def r_names(self) -> list[str]:
        return [name for component in self.components for name in component.matrix.r_names]

    @property
    def level_prior(self) -> LatentPrior | None:
        """The prior of the levels, or None if they are independent and normal with one covariance."""
        return None

    @property
    def is_exchangeable_normal(self) -> bool:
        """Whether the levels are independent and normal with one covariance, and each row has one."""
        return self.level_prior is None and not isinstance(self.grouping, PooledGrouping)

    @property
    def has_normal_conditionals(self) -> bool:
        """Whether each row has one level, and `compute_conditionals` can describe that level's prior."""
        return not isinstance(self.grouping, PooledGrouping)

    @cached_property
    def _correlated_blocks(self) -> dict[str, range]:
        """The indices in `sd_effects` of each correlated block, by the name of its Cholesky factor."""
        ends = np.cumsum(self.block_sizes).tolist()
        return {
            f"L_{self.name}_{number}": range(end - size, end)
            for number, (size, end) in enumerate(zip(self.block_sizes, ends, strict=True), 1)
            if size > 1
        }

    def get_default_priors(self) -> list[Prior]:
        rows = []
        for effect in self.effects:
            get_key = effect.predictor.get_prior_key
            rows.append(Prior(effect.predictor.sd_prior, get_key("sd"), lb=0.0))
            rows += [Prior("", get_key("sd", coef, self.name)) for coef in ("", effect.coef)]
        if self._correlated_blocks:
            rows += [Prior("lkj(1)", Key("cor")), Prior("", Key("cor", group=self.name))]
        return rows

    def _compute_initial_sd(self) -> np.ndarray:
        return np.concatenate(
            [0.3 * component.predictor.scale / component.column_scales for component in self.components]
        )

    def _build_sd_parameters(self, priors: PriorTable) -> list[Parameter]:
        labels = tuple(f"sd_{self.name}__{effect.label}" for effect in self.sd_effects)
        keys = (effect.predictor.get_prior_key("sd", effect.coef, self.name) for effect in self.sd_effects)
        sd_priors, initial_sd = tuple(map(priors.resolve_scalar, keys)), self._compute_initial_sd()
        return [Scalars(f"sd_{self.name}", labels, sd_priors, initial_sd, initial_sd, is_sd=True)]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        correlations = (
            Correlation(name, len(block), priors.resolve_number(Key("cor", group=self.name), LKJ_NAMES))
            for name, block in self._correlated_blocks.items()
        )
        return [*self._build_sd_parameters(priors), *correlations]

    @cached_property
    def _submatrices(self) -> list[tuple[GroupLevelComponent, Matrix]]:
        """The effects, in order, as one matrix for each intercept and each formula term."""
        return [
            (component, submatrix)
            for component in self.components
            for submatrix in component.matrix.split_by_term()
        ]

    def select_effects(self, terms: TermList) -> np.ndarray:
        """Return an (effects,) mask of the effects that belong to `terms`."""
        requested = [frozenset(term) for term in terms.terms]
        if terms.intercept:
            requested.insert(0, frozenset())
        available = [_get_term_variables(submatrix) for _, submatrix in self._submatrices]
        for term in requested:
            if term not in available:
                raise make_unknown_name_error(
                    f"effect of '{self.name}'", _format_term(term), map(_format_term, available)
                )
        widths = [len(submatrix.names) for _, submatrix in self._submatrices]
        return np.repeat([term in requested for term in available], widths)

    def build_columns(self, frame: pd.DataFrame, is_selected: np.ndarray) -> list[np.ndarray | None]:
        """Return the selected effects' columns, with None for ones. Other effects' variables are not read."""
        columns: list[np.ndarray | None] = []
        start = 0
        for component, submatrix in self._submatrices:
            if is_selected[start]:
                columns += component.build_columns(submatrix, frame)
            start += len(submatrix.names)
        return columns

    def get_sd(self, values: Values) -> Array:
        """Return the standard deviation of each of `sd_effects`, with any last axis of draws."""
        return values[f"sd_{self.name}"]

    def get_correlations(self, values: Values) -> dict[tuple[int, int], Array]:
        """Return the correlation of each correlated pair of `sd_effects`, in the order 12, 13, 23, 14."""
        return {
            (block[first], block[second]): value
            for name, block in self._correlated_blocks.items()
            for (first, second), value in extract_correlations(values[name]).items()
        }

    def get_degrees_of_freedom(self, values: Values) -> Array | None:
        """Return the degrees of freedom of Student-t levels, or None for normal ones."""
        return None

    def _build_block_cholesky(self, values: Values) -> BlockCholesky:
        factors = {block: values[name] for name, block in self._correlated_blocks.items()}
        return BlockCholesky(self.get_sd(values), factors)

    def compute_cholesky_factor(self, values: Values) -> Array:
        """Return the (effects, effects) Cholesky factor of one level's covariance, for one draw."""
        return self._build_block_cholesky(values).to_dense()

    def compute_conditionals(
        self, values: Values, effects: np.ndarray, rng: np.random.Generator
    ) -> LevelConditionals:
        """Return each level's prior given all other parameters, for `effects` of (effects, levels, draws)."""
        return LevelConditionals.from_scale(effects, self._build_block_cholesky(values).to_dense())

    def sample_effects(self, values: Values) -> Array:
        """Return the (effects, levels) effects within a NumPyro model, in non-centred form."""
        return self.compute_cholesky_factor(values) @ self._sample_normals()

    def _sample_normals(self) -> Array:
        import numpyro

        shape = (len(self.effects), len(self.grouping.levels))
        return numpyro.sample(f"z_{self.name}", numpyro.distributions.Normal().expand(shape).to_event(2))

    def draw_fitted_effects(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw the (effects, levels, draws) effects of the training levels from their prior."""
        return self._build_block_cholesky(values).transform_normals(self._draw_fitted_normals(values, rng))

    def _draw_fitted_normals(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        shape = (len(self.grouping.levels), len(self.effects), self.get_sd(values).shape[-1])
        return rng.standard_normal(shape).swapaxes(0, 1)

    def assign_new_strata(
        self, frame: pd.DataFrame, index: np.ndarray, labels: tuple[str, ...]
    ) -> np.ndarray:
        """Return, for each new level, the stratum of training levels that it is exchangeable with."""
        return np.zeros(len(labels), int)

    def get_stratum_levels(self, stratum: int) -> np.ndarray:
        """Return the indices of the training levels in `stratum`."""
        return np.arange(len(self.grouping.levels))

    def draw_new_effects(self, values: Values, fitted: np.ndarray, new: NewLevels) -> np.ndarray:
        """Draw the effects of `new` levels in `new.draws`. `values` and `fitted` hold all the fit's draws."""
        factor = self._build_block_cholesky(new.select_draws(values))
        return factor.transform_normals(new.generate_normals(new.cells, len(self.effects)))

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        group, labels = self.name, [effect.label for effect in self.sd_effects]
        variables = [
            SummaryVariable(f"sd_{group}__{label}", "sd", f"sd({label})", sd, group)
            for label, sd in zip(labels, self.get_sd(values), strict=True)
        ]
        for (first, second), value in self.get_correlations(values).items():
            name = f"cor_{group}__{labels[first]}__{labels[second]}"
            variables.append(
                SummaryVariable(name, "cor", f"cor({labels[first]},{labels[second]})", value, group)
            )
        return variables

    def get_effect_names(self) -> list[str]:
        """Return brms's name for each effect of each level, with levels varying fastest."""
        levels = make_labels_unique([re.sub(r"\s", ".", level) for level in self.grouping.levels])
        return [
            f"r_{effect.predictor.add_suffix(self.name, '__')}[{level},{effect.coef}]"
            for effect in self.effects
            for level in levels
        ]


def partition_by_id(terms: ParsedGroupTerms) -> list[ParsedGroupTerms]:
    """Partition `terms` into sets that share an id. A term without an id forms a set by itself."""
    by_id: dict[str | int, list[tuple[LinearPredictor, GroupTerm]]] = {}
    for index, (predictor, term) in enumerate(terms):
        by_id.setdefault(term.id or index, []).append((predictor, term))
    return list(by_id.values())


def get_block_sizes(linked_terms: ParsedGroupTerms, effect_count: int) -> list[int]:
    """Return the sizes of the correlated blocks among the effects of terms that share an id."""
    return [effect_count] if all(term.correlated for _, term in linked_terms) else [1] * effect_count


def _get_term_variables(submatrix: Matrix) -> frozenset[Expression]:
    if submatrix.intercept and submatrix.names != ("Intercept",):  # the slope of a special term
        return frozenset(get_operands(parse(submatrix.r_names[0]), ":"))
    return frozenset(variable.expression for variable in submatrix.variables)


def _format_term(variables: frozenset[Expression]) -> str:
    return ":".join(sorted(map(str, variables))) or "1"
