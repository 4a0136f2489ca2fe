"""The adapted preconditioner must be a bijection with the right Jacobian that normalises known targets."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import brmx
from brmx.inference.transforms.preconditioner import (
    LowRankAffineTransform,
    Preconditioner,
    adapt_preconditioner,
)
from brmx.inference.transforms.skew import SkewTransform


@pytest.mark.parametrize("size", [6, 300])
def test_adaptation_finds_a_dominant_direction_from_few_draws(size):
    rng = np.random.default_rng(1)
    direction = rng.normal(size=size)
    direction /= np.linalg.norm(direction)
    root = np.eye(size) + 4 * np.outer(direction, direction)
    positions = rng.standard_normal((4, 50, size)) @ root
    identity = Preconditioner(LowRankAffineTransform.from_diagonal(np.ones(size), size), None)
    preconditioner = adapt_preconditioner(identity, positions, positions @ np.linalg.inv(root @ root))
    singular_values = np.linalg.svd(preconditioner.invert(root), compute_uv=False)
    assert 0.7 < singular_values.min() <= singular_values.max() < 1.4
    np.testing.assert_allclose(preconditioner.apply(preconditioner.invert(positions)), positions, atol=1e-9)


@pytest.mark.slow
def test_skew_transform_has_the_right_inverse_jacobian_and_gradients():
    rng = np.random.default_rng(2)
    skew = SkewTransform(rng.normal(size=8), rng.normal(size=(2, 8)), rng.uniform(-0.8, 0.8, 8))
    points = rng.normal(0, 5, (6, 11))

    def compute_transformed_potential(point):
        x, log_jacobian = skew(point)
        return jnp.sin(x).sum() - log_jacobian

    with jax.enable_x64(True):
        x, log_jacobians = map(np.asarray, jax.vmap(skew)(points))
        jacobians = np.asarray(jax.vmap(jax.jacfwd(lambda point: skew(point)[0]))(points))
        gradients = np.asarray(jax.vmap(jax.grad(compute_transformed_potential))(points))
    np.testing.assert_allclose(log_jacobians, np.linalg.slogdet(jacobians)[1])
    np.testing.assert_allclose(skew.apply(points), x)
    np.testing.assert_allclose(skew.invert(x), points)
    np.testing.assert_allclose(skew.push_gradients(points, gradients), np.cos(x))
    np.testing.assert_allclose(skew.pull_gradients(points, np.cos(x)), gradients)


@pytest.mark.slow
def test_adaptation_finds_skew_and_a_moving_centre_from_few_draws():
    rng, levels = np.random.default_rng(3), 400
    shapes, response = rng.uniform(5, 40, levels), rng.normal(0, 0.3, levels)

    def draw_with_gradients(*size):
        leading = rng.standard_normal((*size, 1))
        logs = np.log(rng.gamma(shapes, size=(*size, levels)) / shapes)
        level_gradients = np.sqrt(shapes) * np.expm1(logs)
        x = np.concatenate([leading, np.sqrt(shapes) * logs + leading * response], -1)
        return x, np.concatenate(
            [leading - (level_gradients * response).sum(-1, keepdims=True), level_gradients], -1
        )

    identity = Preconditioner(
        LowRankAffineTransform.from_diagonal(np.ones(levels + 1), 1), SkewTransform.create_identity(1, levels)
    )
    before = draw_with_gradients(20_000)[0]
    after = adapt_preconditioner(identity, *draw_with_gradients(4, 30)).invert(before)
    assert stats.skew(before[:, 1:]).mean() < -0.18
    assert np.abs(stats.skew(after)).mean() < 0.03
    assert np.abs(np.corrcoef(after.T)[0, 1:]).max() < 0.05
    assert 0.8 < after.std(0).min() <= after.std(0).max() < 1.25


@pytest.mark.slow
def test_many_skewed_levels_have_their_exact_posterior_and_short_trajectories():
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"g": np.arange(3000), "y": rng.poisson(3 * np.exp(rng.normal(size=3000)))})
    prior = "prior(constant(1), class = sd) + prior(constant(1), class = Intercept)"
    fit = brmx.brm("y ~ 1 + (1 | g)", data, "poisson", prior, seed=1, iter=650, warmup=150)
    assert fit.samples.statistics["n_steps"].mean() < 8

    grid = np.linspace(-7, 7, 2001)
    for count in (0, 3, 12):
        weights = special.softmax(stats.norm.logpdf(grid) + stats.poisson.logpmf(count, np.exp(1 + grid)))
        draws = fit.samples.effects[0][0, data.y == count].ravel()
        levels = np.interp(np.quantile(draws, [0.01, 0.5, 0.99]), grid + 0.0035, weights.cumsum())
        np.testing.assert_allclose(levels, [0.01, 0.5, 0.99], atol=0.004)
