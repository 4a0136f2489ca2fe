"""Forks, CPU affinity and `cores=`."""

import os
import subprocess
import sys

import jax.numpy as jnp
import pytest
from support import sample_from_prior

import brmx
from brmx import parallel

FORKS = """
import multiprocessing, warnings, brmx
from concurrent.futures import ProcessPoolExecutor

warnings.simplefilter("ignore")
data = {"y": [1.0, 2.5, 4.0, 3.0, 2.0, 1.5]}

def create_pool():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

def get_error(call):
    with create_pool() as pool:
        try:
            call(pool)
        except brmx.BrmxError as error:
            return error

with create_pool() as early_pool:
    fit = early_pool.submit(brmx.brm, "y ~ 1", data, seed=1).result()
    fit.fitted()  # starts JAX here, which does not affect the earlier worker
    fit.kfold(K=2, executor=early_pool)
for call in (
    lambda pool: pool.submit(brmx.brm, "y ~ 1", data).result(),
    lambda pool: pool.submit(brmx.Model, "y ~ 1", data).result(),
    lambda pool: pool.submit(brmx.posterior_predict, fit).result(),
    lambda pool: fit.kfold(K=2, executor=pool),
    lambda pool: brmx.brm_multiple("y ~ 1", [data, data], executor=pool),
):
    assert "spawn" in str(get_error(call))
fit.fitted()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can fork safely.")
def test_a_fork_raises_only_after_jax_has_started():
    process = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr


def test_map_in_threads_keeps_order_and_float64():
    results = list(parallel.map_in_threads(lambda index: (index, jnp.ones(1).dtype.name), range(50), None))
    assert results == [(index, "float64") for index in range(50)]


@pytest.mark.parametrize(("affinity", "cores", "expected"), [(3, None, 3), (3, 1, 1), (2, 8, 2)])
def test_threads_after_a_fit_respect_affinity_and_cores(affinity, cores, expected, monkeypatch, tmp_path):
    worker_counts, executor_type = [], parallel.ThreadPoolExecutor
    monkeypatch.setattr(os, "process_cpu_count", lambda: affinity)
    monkeypatch.setattr(
        parallel, "ThreadPoolExecutor", lambda count: worker_counts.append(count) or executor_type(count)
    )
    fit = brmx.load(sample_from_prior("y ~ x", cores=cores).update().save(tmp_path / "fit"))
    fit.fitted()
    fit.bayes_R2()
    assert set(worker_counts) == {expected}
