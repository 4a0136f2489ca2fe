"""The No-U-Turn sampler, for a density that is close to standard normal.

This is multinomial NUTS (Betancourt, arXiv 1701.02434) with two changes that suit such a density:

- A leapfrog step of size e drifts by sin(e) and kicks by tan(e / 2), not by e and e / 2. It is still
  reversible and preserves volume, and for a standard normal it is an exact rotation, so its error does
  not grow with the number of well-whitened coordinates.
- A trajectory also ends when its momentum has reversed. With steps this long, the usual test alone
  can skip the U-turn and orbit many times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from brmx.arrays import Array
from brmx.inference.mcmc.kernel import Kernel, Transition, draw_uniform
from brmx.inference.potential import HMCState

DIVERGENT_ENERGY = 1000.0
REVERSED_COSINE = -0.7


class IntegratorState(NamedTuple):
    """One end of a trajectory. Its momentum points outwards."""

    position: Array
    momentum: Array
    gradient: Array


class Proposal(NamedTuple):
    """A trajectory's candidate for the next point."""

    point: HMCState
    energy: Array
    log_weight: Array  # of the whole trajectory


class TrajectoryState(NamedTuple):
    key: Array
    step_count: Array
    acceptance_sum: Array  # the sum of acceptance probabilities
    is_divergent: Array
    is_finished: Array
    checkpoints: Array  # (depths, 2, dimension): position and momentum at the start of each open subtree


@dataclass(frozen=True)
class NutsKernel(Kernel):
    depth_limit: int  # the largest `max_depth` of any transition

    def allocate_workspace(self, dimension: int) -> Array:
        return jnp.zeros((self.depth_limit, 2, dimension))

    def make_transition(
        self,
        evaluate: Callable[[Array], HMCState],
        state: HMCState,
        normals: Array,
        step_size: Array,
        max_depth: Array,
        key: Array,
        workspace: Array,
    ) -> Transition:
        proposal, trajectory = _build_trajectory(
            evaluate, state, normals, step_size, max_depth, key, workspace
        )
        return Transition(
            state=proposal.point,
            key=trajectory.key,
            workspace=trajectory.checkpoints,
            energy=proposal.energy,
            acceptance_rate=trajectory.acceptance_sum / trajectory.step_count,
            step_count=trajectory.step_count,
            is_divergent=trajectory.is_divergent,
        )


def _build_trajectory(
    evaluate: Callable[[Array], HMCState],
    point: HMCState,
    momentum: Array,
    step_size: Array,
    max_depth: Array,
    key: Array,
    checkpoints: Array,
) -> tuple[Proposal, TrajectoryState]:
    energy = point.potential + 0.5 * (momentum**2).sum()
    drift, kick = jnp.sin(step_size), jnp.tan(step_size / 2)

    def take_step(end: IntegratorState) -> tuple[IntegratorState, HMCState]:
        momentum = end.momentum - kick * end.gradient
        point = evaluate(end.position + drift * momentum)
        return IntegratorState(point.position, momentum - kick * point.gradient, point.gradient), point

    def add_leaf(
        state: tuple[Array, IntegratorState, Proposal, TrajectoryState],
    ) -> tuple[Array, IntegratorState, Proposal, TrajectoryState]:
        leaf, front, proposal, trajectory = state
        front, point = take_step(front)
        leaf_energy = point.potential + 0.5 * (front.momentum**2).sum()
        log_weight = jnp.where(jnp.isfinite(leaf_energy), energy - leaf_energy, -jnp.inf)
        key, threshold = draw_uniform(trajectory.key)
        total = _add_logs(proposal.log_weight, log_weight)
        proposal = _select(
            threshold < jnp.exp(log_weight - total), Proposal(point, leaf_energy, total), proposal
        )

        # The subtrees that end at this leaf began where its trailing one bits are cleared.
        depth = lax.population_count(leaf)
        subtree_count = lax.population_count(leaf & ~(leaf + 1))
        checkpoints = lax.dynamic_update_index_in_dim(trajectory.checkpoints, jnp.stack(front[:2]), depth, 0)
        is_divergent = log_weight < -DIVERGENT_ENERGY

        def check_subtree(k: Array, is_finished: Array) -> Array:
            position, momentum = lax.dynamic_index_in_dim(checkpoints, depth - 1 - k, keepdims=False)
            return is_finished | _has_turned(position, momentum, front)

        is_finished = lax.fori_loop(0, subtree_count, check_subtree, is_divergent)
        acceptance_sum = trajectory.acceptance_sum + jnp.exp(jnp.minimum(log_weight, 0.0))
        trajectory = TrajectoryState(
            key, trajectory.step_count + 1, acceptance_sum, is_divergent, is_finished, checkpoints
        )
        return leaf + 1, front, proposal._replace(log_weight=total), trajectory

    def double_trajectory(
        state: tuple[IntegratorState, IntegratorState, Proposal, TrajectoryState],
    ) -> tuple[IntegratorState, IntegratorState, Proposal, TrajectoryState]:
        front, back, proposal, trajectory = state
        key, direction = draw_uniform(trajectory.key)
        key, threshold = draw_uniform(key)
        front, back = _select(direction < 0.5, (back, front), (front, back))
        leaves = trajectory.step_count + 1
        _, front, candidate, trajectory = lax.while_loop(
            lambda state: (state[0] < leaves) & ~state[3].is_finished,
            add_leaf,
            (
                np.int64(0),
                front,
                proposal._replace(log_weight=np.float64(-np.inf)),
                trajectory._replace(key=key),
            ),
        )
        is_accepted = ~trajectory.is_finished & (
            threshold < jnp.exp(candidate.log_weight - proposal.log_weight)
        )
        total = _add_logs(proposal.log_weight, candidate.log_weight)
        is_finished = trajectory.is_finished | _has_turned(back.position, -back.momentum, front)
        proposal = _select(is_accepted, candidate, proposal)._replace(log_weight=total)
        return front, back, proposal, trajectory._replace(is_finished=is_finished)

    *_, proposal, trajectory = lax.while_loop(
        lambda state: (state[3].step_count + 1 < 1 << max_depth) & ~state[3].is_finished,
        double_trajectory,
        (
            IntegratorState(point.position, momentum, point.gradient),
            IntegratorState(point.position, -momentum, point.gradient),
            Proposal(point, energy, np.float64(0)),
            TrajectoryState(key, np.int64(0), np.float64(0), np.False_, np.False_, checkpoints),
        ),
    )
    return proposal, trajectory


def _has_turned(start_position: Array, start_momentum: Array, end: IntegratorState) -> Array:
    span = end.position - start_position
    products = (
        span * start_momentum,
        span * end.momentum,
        start_momentum * end.momentum,
        start_momentum**2,
        end.momentum**2,
    )
    at_start, at_end, between, start_norm, end_norm = jnp.stack(products).sum(1)
    return (at_start < 0) | (at_end < 0) | (between < REVERSED_COSINE * jnp.sqrt(start_norm * end_norm))


def _add_logs(a: Array, b: Array) -> Array:
    return jnp.maximum(a, b) + jnp.log(1 + jnp.exp(-jnp.abs(a - b)))


def _select[T](condition: Array, if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda a, b: lax.select(condition, a, b), if_true, if_false)
