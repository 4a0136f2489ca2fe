import gc
import os
import platform
import subprocess
import sys
from collections import OrderedDict

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.stages import Lowered
from support import load_dataset

import brmx
from brmx.compilation import cache


@pytest.fixture
def compilations(monkeypatch):
    calls, compile = [], Lowered.compile
    monkeypatch.setattr(Lowered, "compile", lambda *args: calls.append(args) or compile(*args))
    return calls


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("BRMX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_in_memory", OrderedDict())
    return tmp_path / "programs"


def compile_and_multiply(factor):
    """Compile as a new process would, and run."""
    cache._in_memory.clear()
    inner = jax.jit(lambda x: (np.array([factor, 0.0]) * x).sum())  # an array that no text shows
    traced = jax.jit(lambda x: inner(x)).trace(1.0)
    return float(cache.get_or_compile(traced)(1.0))


@pytest.mark.slow
def test_new_data_seed_and_prior_numbers_do_not_compile(compilations):
    data, formula = load_dataset("cbpp"), "incidence | trials(size) ~ period + (1 | herd)"
    brmx.brm(formula, data, "binomial", "prior(normal(0, 1))", seed=1)
    compilations.clear()
    fit = brmx.brm(formula, data[data.herd > 2], "binomial", "prior(normal(3, 0.001))", seed=2)
    assert not compilations
    assert fit.fixef().Estimate["period"] == pytest.approx(3, abs=0.01)


@pytest.mark.slow
def test_a_changed_custom_family_is_never_served_stale():
    shift = [0.0]
    family = brmx.custom_family("shifted", "mu", lambda mu: dist.Normal(mu + shift[0], 0.1))
    estimates = []
    for shift[0] in (0.0, 5.0):
        estimates.append(brmx.brm("y ~ 1", {"y": [1.0, 1.0]}, family, seed=1).fixef().Estimate.item())
    assert estimates == pytest.approx([1, -4], abs=0.02)


def test_a_program_that_prints_runs_and_is_not_stored(cache_directory, capsys):
    def print_and_double(x):
        jax.debug.print("x is {}", x)
        return 2 * x

    assert cache.run_compiled(print_and_double, 1.5) == 3
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is 1.5\n"
    assert not cache_directory.exists()


def test_programs_that_differ_in_a_random_key_stay_apart(cache_directory):
    for key in map(jax.random.key, (1, 2)):
        assert cache.run_compiled(lambda x, key=key: x + jax.random.bits(key), 0) == jax.random.bits(key)


def test_programs_are_reused_from_disk(cache_directory, compilations):
    assert [compile_and_multiply(2), compile_and_multiply(2), compile_and_multiply(3)] == [2, 2, 3]
    assert len(compilations) == 2
    assert cache_directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "damage", [lambda content: b"", lambda content: content[:-9], lambda content: content[::-1]]
)
def test_a_damaged_entry_only_costs_time(cache_directory, compilations, damage):
    compile_and_multiply(2)
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compile_and_multiply(2), compile_and_multiply(2)] == [2, 2]
    assert len(compilations) == 2


def test_a_directory_that_others_can_write_is_not_used(cache_directory, compilations):
    compile_and_multiply(2)
    cache_directory.chmod(0o777)
    assert [compile_and_multiply(2), compile_and_multiply(3)] == [2, 3]
    assert len(compilations) == 3
    assert len(list(cache_directory.iterdir())) == 1


def test_a_directory_that_cannot_be_made_only_costs_time(cache_directory):
    cache_directory.write_text("in the way")
    assert compile_and_multiply(2) == 2


def test_the_least_recently_used_entries_go_first(cache_directory, monkeypatch, compilations):
    compile_and_multiply(2)
    (oldest,) = cache_directory.iterdir()
    os.utime(oldest, (0, 0))
    monkeypatch.setattr(cache, "MAX_BYTES_ON_DISK", 2.5 * oldest.stat().st_size)
    compile_and_multiply(3), compile_and_multiply(4)
    assert len(list(cache_directory.iterdir())) == 2
    assert not oldest.exists()


@pytest.mark.slow
def test_processes_share_a_cache_and_give_the_same_draws(cache_directory):
    script = "import brmx; print(brmx.brm('y ~ 1', {'y': [1, 2, 4, 3.5]}, seed=1).fixef().Estimate.item())"
    together = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
    estimates = [float(process.communicate()[0]) for process in together]
    entries = {path.name for path in cache_directory.iterdir()}
    estimates.append(brmx.brm("y ~ 1", {"y": [1, 2, 4, 3.5]}, seed=1).fixef().Estimate.item())
    assert np.ptp(estimates) == 0
    assert len(entries) == 2
    assert {path.name for path in cache_directory.iterdir()} == entries


def make_layout_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: np.resize(rng.permutation(80), 400) for name in "ab"})
    data["b"], data["x"] = rng.permutation(data["b"]), rng.normal(size=400)
    return data.assign(y=np.exp(3 + 0.3 * data["x"] + 0.2 * rng.normal(size=400)))


class SamplerTraced(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    "group_terms",
    ["", "+ (1 | a)", "+ (1 | a) + (1 | b)", "+ (1 | mm(a, b))", "+ (1 + x | gr(a, cov = A))"],
)
def test_different_densities_get_different_keys(group_terms, monkeypatch):
    get_or_compile, keys = cache.get_or_compile, set()

    def stop_at_sampler(traced):
        if "advance" in traced.fun_name:
            keys.add(cache.compute_fingerprint(traced))
            raise SamplerTraced
        return get_or_compile(traced)

    monkeypatch.setattr(cache, "get_or_compile", stop_at_sampler)
    families = ["gaussian", "lognormal", "gaussian(log)", "Gamma(log)", "weibull"]
    data2 = {"A": pd.DataFrame(0.5 + 0.5 * np.eye(80))} if "cov" in group_terms else None
    for family in families:
        with pytest.raises(SamplerTraced):
            brmx.brm(f"y ~ x {group_terms}", make_layout_data(), family, data2=data2)
    # Where only cross-products reach the sampler, the first two families are the same computation.
    is_conjugate = "mm" not in group_terms and "cov" not in group_terms
    assert len(keys) == len(families) - is_conjugate


@pytest.mark.slow
def test_lognormal_after_gaussian_uses_its_own_likelihood():
    data, formula = make_layout_data(), "y ~ x + (1 | mm(a, b))"
    for family, response in (("gaussian", data["y"]), ("lognormal", np.log(data["y"]))):
        slope = brmx.brm(formula, data, family, seed=1).fixef().Estimate["x"]
        assert slope == pytest.approx(np.polyfit(data["x"], response, 1)[0], rel=0.03)


def test_the_key_covers_cpu_features_and_jax_settings():
    traced = jax.jit(lambda x: x + 1).trace(1.0)
    with jax.threefry_partitionable(not jax.config.jax_threefry_partitionable):
        changed_key = cache.compute_fingerprint(traced)
    assert changed_key != cache.compute_fingerprint(traced)
    if platform.machine() == "x86_64":
        assert b"+sse2" in cache._describe_compiler()


@pytest.mark.slow
def test_evicted_programs_are_freed(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_IN_MEMORY", 1)
    client, live_counts = jax.devices()[0].client, []
    for factor in range(4):
        assert cache.run_compiled(lambda x, factor=factor: factor * x, 1.0) == factor
        gc.collect()
        live_counts.append(len(client.live_executables()))
    assert live_counts[-1] == live_counts[0]


@pytest.mark.slow
def test_programs_from_the_jax_persistent_cache_are_not_stored(tmp_path):
    script = """import os, sys, jax.numpy as jnp, numpy as np
from brmx.compilation import cache
for directory in ('first', 'second', 'second'):
    os.environ['BRMX_CACHE_DIR'] = directory
    cache._in_memory.clear()
    assert cache.run_compiled(lambda x: jnp.cos(x).sum(), np.zeros(3)) == 3"""
    settings = {"JAX_COMPILATION_CACHE_DIR": "jax", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | settings, check=True)
    assert [len(list((tmp_path / name / "programs").iterdir())) for name in ("first", "second")] == [1, 0]
