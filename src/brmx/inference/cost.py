"""The cost of a transition. It is counted, not timed, so that a seed always gives the same draws."""

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from brmx.inference.partition import BlockPartition
from brmx.inference.potential import PotentialInputs

FIXED_COST = 1000  # of any model
OPERATIONS_PER_COST = 40
TYPICAL_LOOP_LENGTH = 12  # steps of a continued fraction


def count_operations(jaxpr: Jaxpr) -> int:
    """Estimate how many numbers `jaxpr` computes."""
    total = 0
    for equation in jaxpr.eqns:
        inner = sum(map(count_operations, jaxprs_in_params(equation.params)))
        total += inner * (TYPICAL_LOOP_LENGTH if equation.primitive.name == "while" else 1)
        total += sum(getattr(variable.aval, "size", 0) for variable in equation.outvars)
    return total


def count_input_numbers(inputs: PotentialInputs) -> int:
    return sum(np.size(leaf) for leaf in jax.tree.leaves(inputs))


def estimate_transition_cost(
    inputs: PotentialInputs, row_operation_count: int, partition: BlockPartition
) -> int:
    """Return the cost in units of one number that the potential reads."""
    factorization_cost = partition.dense_size**3 // 10 if inputs.density.dense_solver.is_refactorized else 0
    return (
        FIXED_COST
        + max(count_input_numbers(inputs), row_operation_count // OPERATIONS_PER_COST)
        + factorization_cost
    )
