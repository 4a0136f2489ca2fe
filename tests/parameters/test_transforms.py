"""Each kind of parameter must report the Jacobian that automatic differentiation finds for its transform."""

import jax
import numpy as np
import pytest
from support import create_small_data

import brmx


@pytest.mark.parametrize(
    ("formula", "family", "kind"),
    [
        ("y ~ (x + z | g)", "gaussian", "Correlation"),
        ("y ~ mo(t)", "gaussian", "Simplex"),
        ("t ~ 1", "cumulative", "Cutpoints"),
        ("k ~ 1", "zero_inflated_poisson", "Scalars"),
    ],
)
def test_log_jacobian_matches_automatic_differentiation(formula, family, kind):
    parameters = brmx.Model(formula, create_small_data(), family).specification.parameters
    parameter = next(p for p in parameters if type(p).__name__ == kind and len(p.initial_unconstrained))
    size = len(parameter.initial_unconstrained)

    def constrain(unconstrained):
        value, log_jacobian = parameter.constrain(unconstrained, parameter.prior_parameters)
        if kind == "Cutpoints":  # their centre is a free coefficient
            return jax.numpy.diff(value), log_jacobian
        return value[np.tril_indices(len(value), -1)] if value.ndim == 2 else value[:size], log_jacobian

    with jax.enable_x64(True):
        points = np.random.default_rng(0).normal(size=(5, size))
        jacobians, log_jacobians = jax.jit(jax.vmap(jax.jacfwd(constrain, has_aux=True)))(points)
    assert np.ptp(np.linalg.slogdet(jacobians)[1] - np.asarray(log_jacobians)) < 1e-9
