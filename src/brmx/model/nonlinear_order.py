"""Validate the dependencies among the non-linear formulas of a response, and sort them."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from brmx.errors import BrmxError, format_names, make_unknown_name_error
from brmx.families.family import Family
from brmx.formula import Expression, find_variables


def sort_nonlinear_formulas(
    family: Family, linear: Iterable[str], nonlinear: Mapping[str, Expression], fixed: Iterable[str]
) -> list[str]:
    """Return the keys of `nonlinear`, each after those that it depends on.

    `linear` and `fixed` name the parameters with a linear formula and with a fixed value. Every parameter
    must either belong to the family or occur in a non-linear formula.
    """
    defined = [*linear, *nonlinear]
    dependencies = {
        name: [variable for variable in find_variables(expression, defined) if variable in defined]
        for name, expression in nonlinear.items()
    }
    referenced = {variable for variables in dependencies.values() for variable in variables}
    dpars = [dpar.name for dpar in family.dpars]
    for name in (*defined, *fixed):
        if name in referenced and name in dpars:
            raise BrmxError(
                f"'{name}' is a parameter of the {family.name} family, "
                "so it cannot occur in a non-linear formula. Rename it."
            )
        if name not in referenced and name not in dpars:
            error = make_unknown_name_error(f"parameter of the {family.name} family", name, dpars)
            raise BrmxError(f"{error} Any other parameter must occur in a formula with nl = TRUE.")
    for name, variables in dependencies.items():
        if not variables:
            raise BrmxError(
                f"The non-linear formula '{nonlinear[name]}' has no parameter. "
                "Give each parameter a formula, as in bf(y ~ a * x, a ~ 1, nl = TRUE)."
            )
    try:
        return [name for name in TopologicalSorter(dependencies).static_order() if name in dependencies]
    except CycleError as error:
        raise BrmxError(
            f"The formulas of {format_names(dict.fromkeys(error.args[1]))} depend on themselves. "
            "Remove one of the dependencies in this cycle."
        ) from None
