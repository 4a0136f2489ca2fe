"""Compute the parts of a density that depend only on data once, outside the sampling loop."""

from collections.abc import Callable

import jax
from jax.extend.core import Var

from brmx.arrays import Array, PyTree


def split_by_dependence(
    function: Callable[..., Array], data: PyTree, *others: PyTree
) -> tuple[Callable[[PyTree], list[Array]], Callable[..., Array]]:
    """Return two functions, so that `finish(precompute(data), *others)` is `function(data, *others)`.

    XLA would leave terms such as log(y!) in the loop, where they can cost more than all the rest.
    Only the shapes of the arguments matter here.
    """
    traced = jax.make_jaxpr(function)(data, *others)
    inputs, count = traced.jaxpr.invars, len(jax.tree.leaves(data))
    varying = set(inputs[count:])
    constant_equations, varying_equations = [], []
    for equation in traced.jaxpr.eqns:
        if any(isinstance(var, Var) and var in varying for var in equation.invars):
            varying.update(equation.outvars)
            varying_equations.append(equation)
        else:
            constant_equations.append(equation)
    used = [*(var for equation in varying_equations for var in equation.invars), *traced.jaxpr.outvars]
    known = list(dict.fromkeys(var for var in used if isinstance(var, Var) and var not in varying))
    before = traced.jaxpr.replace(eqns=constant_equations, invars=inputs[:count], outvars=known)
    after = traced.jaxpr.replace(eqns=varying_equations, constvars=known, invars=inputs[count:])
    return (
        lambda data: jax.core.eval_jaxpr(before, traced.consts, *jax.tree.leaves(data)),
        lambda precomputed, *others: jax.core.eval_jaxpr(after, precomputed, *jax.tree.leaves(others))[0],
    )
