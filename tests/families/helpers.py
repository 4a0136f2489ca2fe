"""Functions that several test modules for families share."""

import jax
import numpy as np

import brmx

FAST_COMPILATION = {"xla_backend_optimization_level": 0}


def fit_constant_model(intercept, response, data, family="gaussian", **constants):
    """Return a fit in which every draw has this intercept and these values of the other parameters."""
    formula = f"bf({response} ~ 1{''.join(f', {name} = {value}' for name, value in constants.items())})"
    prior = f"prior(normal({intercept}, 1e-12), class = Intercept)"
    return brmx.brm(formula, data, family, prior, sample_prior="only", seed=1)


def compile_float64(function):
    """Return `function` compiled without optimization, with float64 arguments and NumPy results."""
    compiled = jax.jit(function, compiler_options=FAST_COMPILATION)

    def call_compiled(*arguments):
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, compiled(*jax.tree.map(np.float64, arguments)))

    return call_compiled


def evaluate_float64(function, *arguments):
    """Compile `function` with `compile_float64` and call it once."""
    return compile_float64(function)(*arguments)
