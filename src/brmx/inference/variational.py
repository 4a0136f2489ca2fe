"""Approximate posteriors: NumPyro's normal guides, fitted in the whitened coordinates."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value

from brmx.errors import BrmxError
from brmx.inference.approximation.initialization import initialize_sampler
from brmx.inference.potential import CompiledPotential, PotentialInputs
from brmx.inference.transforms.preconditioner import Preconditioner
from brmx.latent.problem import LatentGaussianProblem
from brmx.latent.samples import Samples, Settings

STEP_COUNT = 1500
LEARNING_RATE = 0.05
MAX_DENSE_GUIDE_SIZE = 3000  # coordinates, for the guides that hold a full covariance
GUIDES = {
    "meanfield": (autoguide.AutoDiagonalNormal, {"init_scale": 0.7}),
    "fullrank": (autoguide.AutoMultivariateNormal, {"init_scale": 0.7}),
    "laplace": (autoguide.AutoLaplaceApproximation, {}),
}


def fit_approximation(problem: LatentGaussianProblem, settings: Settings) -> Samples:
    """Fit the guide that `settings.algorithm` names in JAX's 64-bit mode, and draw from it."""
    mode_seed, noise_seed, guide_seed = np.random.SeedSequence(settings.seed).spawn(3)
    start = initialize_sampler(
        problem, mode_seed, lambda potential, inputs, _: CompiledPotential(potential, inputs)
    )
    partition = start.potential.partition
    is_sampled, is_integrated = np.split(partition.build_unpadded_mask(problem), [partition.sampled_size])
    indices = np.flatnonzero(is_sampled)
    if settings.algorithm != "meanfield" and len(indices) > MAX_DENSE_GUIDE_SIZE:
        raise BrmxError(
            f"algorithm='{settings.algorithm}' is limited to {MAX_DENSE_GUIDE_SIZE:,} parameters, and "
            f"this model has {len(indices):,}. Use 'meanfield' or 'sampling'."
        )

    @jax.jit
    def compute_log_density(
        w: jax.Array, inputs: PotentialInputs, preconditioner: Preconditioner
    ) -> jax.Array:
        position = jnp.zeros(partition.sampled_size).at[indices].set(w)
        return -start.potential.bind(inputs, preconditioner)(position, np.zeros(partition.integrated_size))[0]

    def model() -> None:
        w = numpyro.sample("w", numpyro.distributions.Normal(np.zeros(len(indices))).to_event().mask(False))
        numpyro.factor("posterior", compute_log_density(w, start.inputs, start.preconditioner))

    guide_type, options = GUIDES[settings.algorithm]
    guide = guide_type(model, init_loc_fn=init_to_value(values={"w": np.zeros(len(indices))}), **options)
    # Each row of a full covariance collects noise from every coordinate, so it needs smaller steps.
    rate = LEARNING_RATE / (np.sqrt(len(indices)) if settings.algorithm == "fullrank" else 1.0)
    optimiser = numpyro.optim.Adam(lambda step: rate * (1 - step / STEP_COUNT) ** 2)
    fit_key, draw_key = (jax.random.key(number) for number in guide_seed.generate_state(2))
    result = SVI(model, guide, optimiser, Trace_ELBO()).run(
        fit_key, STEP_COUNT, progress_bar=False, stable_update=True
    )

    count = settings.chains * settings.kept
    positions = np.zeros((count, partition.sampled_size))
    positions[:, indices] = guide.get_posterior(result.params).sample(draw_key, (count,))
    rng, preconditioner = np.random.default_rng(noise_seed), jax.device_put(start.preconditioner)
    states = [
        start.evaluator.evaluate(
            start.inputs, preconditioner, position, is_integrated * rng.standard_normal(len(is_integrated))
        )
        for position in positions
    ]
    if not np.isfinite([state.potential for state in states]).all():
        raise BrmxError(
            f"The {settings.algorithm} approximation has draws where the density is zero. "
            "Use algorithm='sampling'."
        )
    draws = np.column_stack([state.draw for state in states])
    return start.build_samples(draws, {"diverging": np.zeros(count, bool)}, warmup=0)
