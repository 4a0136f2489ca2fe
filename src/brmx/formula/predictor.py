"""The right side of a formula, partitioned into population terms, offsets, groups and special terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from brmx.errors import BrmxError
from brmx.formula.algebra import MAX_TERMS, Term, expand_terms
from brmx.formula.arithmetic import evaluate_flag
from brmx.formula.group_options import GroupOptions, bind_grouping_arguments, parse_group_options
from brmx.formula.inspection import bind_arguments, find_functions, get_operands, strip_parentheses
from brmx.formula.nodes import Call, Expression, Literal, Name

BARS = ("|", "||")
AUTOCORRELATIONS = {"ar", "ma", "arma", "cosy", "unstr"}
WITH_COEFFICIENT = {"mo", "me", "mi"}  # these can appear in interactions and in group terms
SPECIALS = {"te", "ti", "cs", "car", "sar", "fcor", *AUTOCORRELATIONS, *WITH_COEFFICIENT}
EXPLICIT_INTERCEPT = (Name("Intercept"),)


@dataclass(frozen=True)
class TermList:
    """The terms of one model matrix. `center` is false when the intercept is an ordinary coefficient."""

    intercept: bool
    terms: tuple[Term, ...]
    center: bool


@dataclass(frozen=True)
class GroupTerm:
    """Effects that vary over the observed combinations of `factors`, or over the members of `mm()`."""

    terms: TermList
    factors: tuple[Expression, ...]
    correlated: bool
    id: str | None
    options: GroupOptions

    @property
    def group(self) -> str:
        return format_group_name(self.factors)


@dataclass(frozen=True)
class Predictor:
    """One linear predictor. `offsets` holds the argument of each `offset()`."""

    population: TermList
    offsets: tuple[Expression, ...]
    groups: tuple[GroupTerm, ...]
    specials: tuple[Term, ...]

    @property
    def autocorrelations(self) -> list[Call]:
        """The calls of autocorrelation functions that are not part of an interaction."""
        variables = [term[0] for term in self.specials if len(term) == 1]
        return [call for call in variables if isinstance(call, Call) and call.function in AUTOCORRELATIONS]

    def iterate_expressions(self) -> Iterator[Expression]:
        """Yield every expression that is evaluated on the data."""
        terms = [*self.population.terms, self.offsets, *self.specials]
        for group in self.groups:
            terms += [*group.terms.terms, (*group.factors, *group.options.weights, *group.options.by)]
        return (expression for term in terms for expression in term)


def format_group_name(factors: Term) -> str:
    """Return brms's name for a grouping, such as `a:b` or `mmg1g2`."""
    return ":".join(map(_format_factor_name, factors))


def _format_factor_name(factor: Expression) -> str:
    match factor:
        case Name(name):
            return name
        case Call("mm", members):
            return "mm" + "".join(map(_format_factor_name, members))
    return str(factor)


def make_unsupported_error(feature: str) -> BrmxError:
    return BrmxError(f"brmx does not support {feature}.")


def parse_predictor(expression: Expression, dot_columns: Sequence[str] = ()) -> Predictor:
    """Parse the right side of a formula. `.` expands to `dot_columns`."""
    match expression:
        case Call("|" | "||", (Call("+"), _)):
            raise BrmxError(f"In '{expression}', put the group term in parentheses, as in x + (1 | g).")

    intercept, terms = expand_terms(expression, dot_columns)
    population, offsets, specials = [], [], []
    groups: list[GroupTerm] = []
    for term in terms:
        match term:
            case (Call("|" | "||") as bar,):
                groups += _parse_group_terms(bar)
                if sum(1 + len(group.terms.terms) for group in groups) > MAX_TERMS:
                    raise BrmxError(
                        f"The formula has more group-level terms than the limit of {MAX_TERMS:,}."
                    )
            case (Call("offset") as offset,):
                offsets.append(bind_arguments(offset, "object", required=1)["object"])
            case _ if is_special(term):
                specials.append(term)
            case _:
                population.append(term)
    _check_no_group_or_offset([*population, *specials], "in an interaction")
    for variable in (variable for term in (*population, *specials, offsets) for variable in term):
        if {"mm", "mmc"} & set(find_functions(variable)):
            raise BrmxError(f"'{variable}' belongs in a group term, as in (1 + mmc(x1, x2) | mm(g1, g2)).")
    return Predictor(_create_term_list(intercept, population), tuple(offsets), tuple(groups), tuple(specials))


def register_special_function(name: str) -> None:
    """Parse calls of `name` as special terms, not as transformations of the data."""
    SPECIALS.add(name)


def is_special(term: Term) -> bool:
    """Return whether `term` calls a special function, such as `s()` or `mo()`, at any depth."""
    return any(function in SPECIALS for variable in term for function in find_functions(variable))


def _check_no_group_or_offset(terms: Sequence[Term], context: str) -> None:
    for term in terms:
        for variable in term:
            if isinstance(variable, Call) and variable.function in (*BARS, "offset"):
                raise BrmxError(f"'{variable}' cannot appear {context}. Add it to the formula with '+'.")


def _create_term_list(intercept: bool, terms: Sequence[Term]) -> TermList:
    if not intercept and EXPLICIT_INTERCEPT in terms:
        return TermList(True, tuple(term for term in terms if term != EXPLICIT_INTERCEPT), center=False)
    return TermList(intercept, tuple(terms), center=intercept)


def _parse_group_terms(bar: Call) -> Iterator[GroupTerm]:
    effects, grouping = bar.args
    shared_id = None
    if isinstance(effects, Call) and effects.function == "|":
        effects, label = effects.args
        shared_id = _parse_group_id(label)

    intercept, terms = expand_terms(effects)
    _check_no_group_or_offset(terms, "inside a group term")
    if set(find_functions(effects)) & (SPECIALS - WITH_COEFFICIENT):
        raise make_unsupported_error(
            f"special terms other than mo(), me() and mi() in a group term, as in '({bar})'"
        )
    if not (intercept or terms):
        raise BrmxError(f"'({bar})' has no effects. Write (1 | {grouping}) for varying intercepts.")
    term_list = _create_term_list(
        intercept, sorted(terms, key=lambda term: bool(find_member_covariates([term])))
    )

    for part in get_operands(strip_parentheses(grouping), "+"):
        arguments = bind_grouping_arguments(part)
        options = parse_group_options(part, arguments)
        correlated = bar.function == "|" and evaluate_flag(arguments["cor"])
        explicit_id = _parse_group_id(arguments["id"]) if "id" in arguments else None
        _, nested = expand_terms(arguments["group"])
        _check_no_group_or_offset(nested, "as a grouping factor")
        if not nested or (not options.members and {"gr", "mm"} & set(find_functions(arguments["group"]))):
            raise BrmxError(
                f"In '({bar})', name the grouping columns after the bar: g, a:b, a/b, gr(a:b) or mm(a, b)."
            )
        for call in find_member_covariates(terms):
            if call.keywords or not options.members or len(call.args) != len(options.members):
                raise BrmxError(f"In '({bar})', mmc() needs one column for each member of an mm().")
        for factors in nested:
            yield GroupTerm(term_list, factors, correlated, explicit_id or shared_id, options)


def find_member_covariates(terms: Sequence[Term]) -> list[Call]:
    """Return the `mmc()` calls among the variables of `terms`."""
    return [call for term in terms for call in term if isinstance(call, Call) and call.function == "mmc"]


def _parse_group_id(label: Expression) -> str | None:
    if isinstance(label, Name):
        return label.name
    if isinstance(label, Call):
        raise BrmxError(f"'{label}' cannot be the id of a group term. Use a plain name, as in (1 | p | g).")
    if label in (Literal(None), Literal(float("nan"))):
        return None
    return label.value if isinstance(label.value, str) else str(label)
