"""One transition must leave a known distribution as it is, whatever the step size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from brmx.inference.mcmc.kernel import draw_uniform
from brmx.inference.mcmc.nuts import NutsKernel
from brmx.inference.potential import HMCState

# Skewed, heavy-tailed, narrow and wide: they test the integrator in different ways.
TARGETS = [stats.loggamma(1.5), stats.t(3), stats.norm(2, 0.6), stats.norm(0, 4)]
CHAINS = 40_000


def compute_potential(x):
    return (
        jnp.exp(x[0]) - 1.5 * x[0] + 2 * jnp.log(3 + x[1] ** 2) + ((x[2] - 2) / 0.6) ** 2 / 2 + x[3] ** 2 / 32
    )


@jax.jit
@jax.vmap
def advance_chain(position, momenta, step_size, key):
    def evaluate(x):
        return HMCState(x, *jax.value_and_grad(compute_potential)(x), 2 * x)

    def make_transition(state, momentum):
        kernel = NutsKernel(5)
        transition = kernel.make_transition(
            evaluate, state[0], momentum, step_size, 5, state[1], kernel.allocate_workspace(4)
        )
        return (transition.state, transition.key), None

    return jax.lax.scan(make_transition, (evaluate(position), key), momenta)[0][0]


@pytest.mark.slow
@pytest.mark.parametrize("step_size", [0.25, 0.9])
def test_transitions_keep_the_target(step_size):
    rng = np.random.default_rng(0)
    start = np.column_stack([target.rvs(CHAINS, random_state=rng) for target in TARGETS])
    keys = rng.integers(2**63, size=CHAINS, dtype=np.uint64)
    with jax.enable_x64(True):
        end = advance_chain(start, rng.standard_normal((CHAINS, 4, 4)), np.full(CHAINS, step_size), keys)
        position, draw = np.asarray(end.position), np.asarray(end.draw)
    np.testing.assert_array_equal(draw, 2 * position)
    assert abs(np.corrcoef(start[:, 0], position[:, 0])[0, 1]) < 0.3
    for column, target in zip(position.T, TARGETS, strict=True):
        assert stats.kstest(column, target.cdf).pvalue > 0.001


def test_uniforms_are_uniform_and_uncorrelated():
    with jax.enable_x64(True):
        values = np.asarray(jax.lax.scan(lambda key, _: draw_uniform(key), np.uint64(1), length=50_000)[1])
    assert stats.kstest(values, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.02
