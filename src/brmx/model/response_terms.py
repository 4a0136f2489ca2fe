"""Build the terms of one response's formulas."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from brmx.design.variable import read_numeric_column
from brmx.errors import BrmxError, format_names
from brmx.families.dpars import Dpar
from brmx.formula import Call, Expression, Formula, GroupTerm, Predictor, TermList
from brmx.formula.inspection import find_functions
from brmx.formula.predictor import is_special
from brmx.model.defaults import ResponseDefaults
from brmx.model.nonlinear_order import sort_nonlinear_formulas
from brmx.model.response import ResponseModel
from brmx.terms.base import LinearPredictor, Term
from brmx.terms.category_specific import CategorySpecific
from brmx.terms.mixing import MixtureWeights, OrderedIntercepts
from brmx.terms.nonlinear import NonLinear
from brmx.terms.offset import Offset
from brmx.terms.population import Population
from brmx.terms.queries import HasPopulationCoefficients
from brmx.terms.registry import TERM_BUILDERS, build_registered_terms
from brmx.terms.series.building import build_autocorrelation_term
from brmx.terms.smooth_function import Knots
from brmx.terms.special import SpecialEffects
from brmx.terms.thresholds import Thresholds

NO_TERMS = Predictor(TermList(False, (), False), (), (), ())
REMEDIES = {
    "cs": "It must be a separate term in the main formula of an ordinal family.",
    **dict.fromkeys(("te", "ti"), "Use t2()."),
    **dict.fromkeys(("car", "sar", "fcor"), "gp() and gr(cov = ) can model spatial or known correlations."),
}


type PredictorGroupTerm = tuple[LinearPredictor, GroupTerm]


class ResponseTermBuilder:
    """Builds the terms of one response.

    `build_terms` also fills `linear_predictors` and `group_terms`. The caller builds the group-level terms,
    because they can span several responses.
    """

    def __init__(
        self,
        formula: Formula,
        response: ResponseModel,
        frame: pd.DataFrame,
        imputed: Collection[Expression],
        knots: Knots,
    ) -> None:
        self.formula, self.response, self.imputed, self.knots = formula, response, imputed, knots
        self.family = response.build_family()
        self.frame = frame[response.compute_subset_mask(frame)] if response.subset else frame
        self.has_weight = ~response.additions.find_zero_weights(self.frame)
        reference_data = response.compute_reference_data(self.frame, self.family)
        self.defaults = ResponseDefaults(self.family, reference_data, response.label)
        self.linear_formulas = self._assign_main_formula(formula.predictors)
        self.nonlinear_formulas = self._assign_main_formula(formula.nonlinear)
        self.linear_predictors: list[LinearPredictor] = []
        self.group_terms: list[PredictorGroupTerm] = []

    def _assign_main_formula[T](self, right_sides: dict[str, T]) -> dict[str, T]:
        """Replace the key "mu" by each location parameter that has no other formula or fixed value."""
        formula = self.formula
        explicit = {*formula.predictors, *formula.nonlinear, *formula.fixed} - {"mu"}
        others = {name: side for name, side in right_sides.items() if name != "mu"}
        if "mu" not in right_sides:
            return others
        return {name: right_sides["mu"] for name in self.family.locations if name not in explicit} | others

    def build_terms(self) -> list[Term]:
        """Return the terms, each after those whose values it reads."""
        family, linear, nonlinear = self.family, self.linear_formulas, self.nonlinear_formulas
        nonlinear_order = sort_nonlinear_formulas(family, linear, nonlinear, self.formula.fixed)
        has_ordered_intercepts = bool(family.options.get("order")) and all(
            name in linear and linear[name].population.center for name in family.locations
        )
        terms: list[Term] = []
        for dpar in family.dpars:
            if dpar.name in linear or dpar.name in nonlinear:
                has_external_intercept = has_ordered_intercepts and dpar.name in family.locations
                terms += self._build_predictor_terms(dpar.name, dpar, has_external_intercept)
            elif dpar.name not in family.weight_parameters:
                fixed = self.formula.fixed.get(dpar.name, dpar.fixed)
                terms.append(self.defaults.build_auxiliary(dpar, fixed))
        dpar_names = [dpar.name for dpar in family.dpars]
        for name in (*linear, *nonlinear):
            if name not in dpar_names:
                terms += self._build_predictor_terms(name, None, has_external_intercept=False)
        if has_ordered_intercepts:
            populations = (term for term in terms if isinstance(term, HasPopulationCoefficients))
            terms.append(
                OrderedIntercepts(tuple(term for term in populations if term.has_external_intercept))
            )
        if family.weight_parameters:
            terms.append(self._build_mixture_weights())

        predictors = {
            predictor.dpar: predictor for predictor in self.linear_predictors if not predictor.latent_name
        }
        nlpars = {name: predictor for name, predictor in predictors.items() if predictor.is_nlpar}
        for name in nonlinear_order:
            terms.append(NonLinear.from_data(predictors[name], nonlinear[name], nlpars, self.frame))
        for name, right_side in linear.items():
            if calls := right_side.autocorrelations:
                terms.append(
                    build_autocorrelation_term(predictors[name], calls, self.formula, family, self.frame)
                )
        return terms

    def _build_predictor_terms(
        self, name: str, dpar: Dpar | None, has_external_intercept: bool
    ) -> Iterator[Term]:
        """Yield the terms of the formula of `name`. `dpar` is None for a non-linear parameter."""
        right_side, frame = self.linear_formulas.get(name, NO_TERMS), self.frame
        offsets = [read_numeric_column(expression, "in offset()", frame) for expression in right_side.offsets]
        if dpar is None:
            predictor = self.defaults.build_nlpar_predictor(name)
            population = replace(right_side.population, center=False)
        else:
            mean_offset = sum(float(offset.evaluate(frame)[self.has_weight].mean()) for offset in offsets)
            predictor = self.defaults.build_predictor(dpar, mean_offset)
            population = right_side.population
        self.linear_predictors.append(predictor)

        specials = [
            term
            for term in right_side.specials
            if len(term) > 1 or term[0] not in right_side.autocorrelations
        ]
        if self.family.thresholds and name in self.family.locations:
            cs_calls, specials = _partition_calls(specials, ("cs",))
            yield from self._build_ordinal_terms(predictor, population, cs_calls)
        else:
            yield Population.from_data(predictor, population, frame, has_external_intercept, self.has_weight)
        registered_calls, specials = _partition_calls(specials, TERM_BUILDERS)
        yield from build_registered_terms(predictor, registered_calls, frame, self.knots)
        _validate_special_terms(specials)
        effects = SpecialEffects.from_data(predictor, specials, self.imputed, frame) if specials else None
        varying_slopes = self._collect_group_terms(predictor, right_side.groups, effects)
        if effects:
            yield replace(effects, varying=varying_slopes)
        yield from (Offset(predictor, variable) for variable in offsets)

    def _collect_group_terms(
        self, predictor: LinearPredictor, groups: Sequence[GroupTerm], effects: SpecialEffects | None
    ) -> tuple[str, ...]:
        """Add to `group_terms`, and return the names of the special effects that vary by group."""
        slopes: dict[str, LinearPredictor] = {}
        for index, group in enumerate(groups):
            special_terms = [term for term in group.terms.terms if is_special(term)]
            if special_terms and group.correlated:
                group = replace(group, id=group.id or f"term {index} of {predictor.name}")
            plain_terms = tuple(term for term in group.terms.terms if term not in special_terms)
            if group.terms.intercept or plain_terms:
                plain_group = replace(group, terms=replace(group.terms, terms=plain_terms))
                self.group_terms.append((predictor, plain_group))
            for term in special_terms:
                products = effects.products if effects else ()
                names = [product.name for product in products if set(product.term) == set(term)]
                if not (effects and names):
                    raise BrmxError(
                        f"'{':'.join(map(str, term))}' varies over '{group.group}', so add it to the rest of "
                        "the formula too."
                    )
                for name in names:
                    slopes[name] = effects.get_slope_predictor(name)
                    slope_group = replace(group, terms=TermList(False, (term,), False))
                    self.group_terms.append((slopes[name], slope_group))
        self.linear_predictors += slopes.values()
        return tuple(slopes)

    def _build_ordinal_terms(
        self, predictor: LinearPredictor, terms: TermList, cs_calls: list[Call]
    ) -> Iterator[Term]:
        if predictor.dpar in self.nonlinear_formulas:
            terms = TermList(True, (), True)
        if not terms.intercept or not terms.center:
            raise BrmxError(
                "An ordinal model's thresholds are its intercept, so remove the 0 or -1 from its formula."
            )
        population = Population.from_data(
            predictor, terms, self.frame, has_external_intercept=True, is_used=self.has_weight
        )
        thresholds = Thresholds.from_data(
            population,
            self.family,
            self.formula.additions.get("thres"),
            self.frame,
            self.response.read_values(self.frame),
        )
        if thresholds.grouping:  # as in brms, which centres only for one set of thresholds
            population = replace(population, means=None)
        yield from (replace(thresholds, population=population), population)
        if cs_calls:
            yield CategorySpecific.from_data(
                predictor, cs_calls, max(thresholds.threshold_counts), self.frame
            )

    def _build_mixture_weights(self) -> MixtureWeights:
        names, resp = self.family.weight_parameters, self.response.label
        predicted = (*self.linear_formulas, *self.nonlinear_formulas)
        constant = tuple(name for name in names if name not in predicted)
        fixed = tuple(self.formula.fixed[name] for name in constant if name in self.formula.fixed)
        if len(constant) == 1 and not fixed:
            return MixtureWeights(constant, (1.0,), resp)  # the reference for the weights with a formula
        if constant == names and len(fixed) in (0, len(constant)) and all(weight > 0 for weight in fixed):
            return MixtureWeights(constant, fixed or None, resp)
        raise BrmxError(
            f"Of {format_names(names)}, give all but one a formula, fix all above 0, or leave all out."
        )


def _partition_calls(
    terms: list[tuple[Expression, ...]], functions: Collection[str]
) -> tuple[list[Call], list[tuple[Expression, ...]]]:
    """Return the terms that are a single call of one of `functions`, and the other terms."""
    calls, others = [], []
    for term in terms:
        if len(term) == 1 and isinstance(term[0], Call) and term[0].function in functions:
            calls.append(term[0])
        else:
            others.append(term)
    return calls, others


def _validate_special_terms(terms: list[tuple[Expression, ...]]) -> None:
    for term in terms:
        for function in (name for factor in term for name in find_functions(factor)):
            if function in REMEDIES:
                raise BrmxError(
                    f"brmx does not support the term '{':'.join(map(str, term))}' here. {REMEDIES[function]}"
                )
