"""Iterate a recurrence to convergence, with derivatives that JAX's reverse mode can use."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from brmx.arrays import Array, Scalar

type State = tuple[Array, ...]
type Step = Callable[..., State]  # called as step(step_index, state, *arguments)

MAX_EXTRA_STEPS = 5000
VALUE_TOLERANCE = 1e-12
DERIVATIVE_TOLERANCE = 1e-9


class _Iteration(NamedTuple):
    step_index: Array
    is_changing: Array
    state: State
    derivatives: list[State]  # of `state`, with respect to each differentiated argument


def iterate_to_convergence(
    step: Step, initial_state: tuple[float, ...], *arguments: Scalar, min_steps: Scalar = 1.0
) -> Array:
    """Return the limit of the state's first element, with the broadcast shape of `arguments`.

    `step` must work elementwise. It is applied at least `min_steps` times, with an index that counts from 0.
    """
    inputs = (jnp.asarray(value, float) for value in (min_steps, *arguments))
    return _compute_limit(step, initial_state, *inputs)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _compute_limit(
    step: Step, initial_state: tuple[float, ...], min_steps: Array, *arguments: Array
) -> Array:
    return _run_recurrence(step, initial_state, min_steps, arguments, [])[0]


@partial(_compute_limit.defjvp, symbolic_zeros=True)
def _compute_limit_jvp(
    step: Step, initial_state: tuple[float, ...], primals: State, tangents: State
) -> tuple[Array, Array]:
    min_steps, arguments, tangents = primals[0], primals[1:], tangents[1:]
    indices = [k for k, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
    value, derivatives = _run_recurrence(step, initial_state, min_steps, arguments, indices)
    terms = (derivative * tangents[k] for k, derivative in zip(indices, derivatives, strict=True))
    return value, sum(terms, jnp.zeros_like(value))


def _run_recurrence(
    step: Step, initial_state: tuple[float, ...], min_steps: Array, arguments: State, indices: list[int]
) -> tuple[Array, list[Array]]:
    """Return the limit and its derivatives with respect to the arguments at `indices`.

    The derivatives have a separate convergence test, since a continued fraction's value can converge first.
    """
    shape = jnp.broadcast_shapes(*map(jnp.shape, arguments))

    def advance_derivative(current: _Iteration, derivative: State, k: int) -> State:
        def apply_step(state: State, argument: Array) -> State:
            return step(current.step_index, state, *arguments[:k], argument, *arguments[k + 1 :])

        return jax.jvp(apply_step, (current.state, arguments[k]), (derivative, jnp.ones_like(arguments[k])))[
            1
        ]

    def advance_iteration(current: _Iteration) -> _Iteration:
        state = step(current.step_index, current.state, *arguments)
        derivatives = [
            advance_derivative(current, derivative, k)
            for k, derivative in zip(indices, current.derivatives, strict=True)
        ]
        is_changing = jnp.abs(state[0] - current.state[0]) > VALUE_TOLERANCE * jnp.abs(state[0])
        for k, before, after in zip(indices, current.derivatives, derivatives, strict=True):
            magnitude = jnp.abs(after[0]) + jnp.abs(state[0] / arguments[k])
            is_changing |= jnp.abs(after[0] - before[0]) > DERIVATIVE_TOLERANCE * magnitude
        return _Iteration(current.step_index + 1, is_changing.any(), state, derivatives)

    def should_continue(current: _Iteration) -> Array:
        index = current.step_index
        return (index < min_steps) | (current.is_changing & (index < min_steps + MAX_EXTRA_STEPS))

    zeros = tuple(jnp.zeros(shape) for _ in initial_state)
    state = tuple(jnp.full(shape, value, float) for value in initial_state)
    initial = _Iteration(jnp.zeros(()), jnp.array(True), state, [zeros] * len(indices))
    final = jax.lax.while_loop(should_continue, advance_iteration, initial)
    return final.state[0], [derivative[0] for derivative in final.derivatives]
