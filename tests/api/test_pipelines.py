"""brmx inside other programs."""

import gc
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import load_dataset

import brmx

CARS = load_dataset("mtcars")


def sample_draws(seed):
    return brmx.brm("mpg ~ wt + (1 | cyl)", CARS, seed=seed).as_matrix()


@pytest.mark.slow
def test_threads_fit_concurrently_while_other_code_stays_in_float32():
    with ThreadPoolExecutor(3) as pool:
        futures, dtypes = [pool.submit(sample_draws, seed) for seed in range(3)], set()
        while not all(future.done() for future in futures):
            dtypes.add(jnp.ones(2).dtype.name)
    assert dtypes == {"float32"}
    for seed, future in enumerate(futures):
        np.testing.assert_array_equal(future.result(), sample_draws(seed))


@pytest.mark.slow
def test_refits_in_a_loop_do_not_leak():
    def held_after(count):
        for seed in range(count):
            brmx.brm("mpg ~ wt", CARS.sample(30, random_state=seed), seed=seed, chains=1).fitted()
        gc.collect()
        return len(jax.live_arrays()), tracemalloc.get_traced_memory()[0]

    held_after(2)
    tracemalloc.start()
    (arrays, memory), (later_arrays, later_memory) = held_after(3), held_after(10)
    tracemalloc.stop()
    assert later_arrays <= arrays
    assert later_memory - memory < 500_000


@pytest.mark.slow
def test_a_script_is_silent_defers_imports_and_keeps_numpyro_importable():
    script = """
import sys, brmx
brmx.brm("y ~ 1", {"y": [1.0, 2.5, 2.0, 4.0, 3.0, 2.2, 1.7, 3.1]}, seed=1, silent=2).summary()
assert not {"matplotlib", "arviz", "numpyro"} & set(sys.modules)
brmx.brm("y ~ 1", {"y": [0, 1] * 9}, "bernoulli", seed=1).loo()
import numpyro.distributions as dist
numpyro = sys.modules["numpyro"]
numpyro.handlers.seed(lambda: numpyro.sample("x", dist.Normal()), 1)()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
