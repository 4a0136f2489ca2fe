"""The log-likelihood of a batch of blocks, conditional on its effects or with them integrated out."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from brmx.arrays import Array
from brmx.comparison.marginalization import Integrand, LogIntegral
from brmx.latent.problem import ModelArrays
from brmx.prediction.pointwise import Evaluator

MAX_LOG_RATIO = 500.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PrecomputedPredictors(ModelArrays):
    """Rows whose `columns` are their predictors, as (rows, draws)."""

    def predictors(self, coefficients: Array, effects: object) -> list[Array]:
        return list(self.columns)


@dataclass(frozen=True)
class Batch:
    """Several blocks, padded to one row count. The log-likelihoods have the shape (blocks, draws)."""

    integrand: Integrand
    observed_log_density: Callable[[np.ndarray], np.ndarray]  # excludes the density of imputed values
    posterior_predictors: np.ndarray  # at the posterior's effects, (predictors, blocks, rows, draws)
    rows: ModelArrays
    test_counts: np.ndarray  # (blocks, rows), 0 for padding
    train_counts: np.ndarray  # (blocks, rows)
    fitted_effects: np.ndarray | None  # the posterior's L z, if it is conditioned on the test rows
    rng: np.random.Generator

    @property
    def has_effects(self) -> bool:
        return len(self.integrand.scale) > 0

    def compute_conditional(self) -> np.ndarray:
        """Return the log-likelihood of the test rows, given all effects."""
        return self._sum_test_rows(self.observed_log_density)

    def _sum_test_rows(self, log_density: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        counts = self.test_counts[..., None]
        row_log_lik = np.fmax(log_density(self.posterior_predictors), -np.inf)  # NaN becomes -inf
        return (counts * np.where(counts > 0, row_log_lik, 0.0)).sum(1)

    def estimate_joint(self, rounds: int = 1) -> LogIntegral:
        """Estimate the log-likelihood of all the block's rows, with its effects integrated out."""
        if not self.has_effects:
            log_lik = self._sum_test_rows(self.integrand.log_density)
            return LogIntegral(log_lik, log_lik)
        counts = self.test_counts + self.train_counts
        return self.integrand.estimate_log_integral(counts, self.rng, rounds, self.fitted_effects)

    def estimate_marginal(self, rounds: int = 1) -> LogIntegral:
        """Estimate the marginal log-likelihood of the test rows, given the training rows."""
        joint = self.estimate_joint(rounds)
        if not (self.has_effects and self.train_counts.any()):
            return joint
        train_log_lik = self.integrand.estimate_log_integral(self.train_counts, self.rng, rounds).unbiased
        # If all nodes make the training rows impossible, the draw gets a negligible weight.
        train_log_lik = np.maximum(train_log_lik, joint.conditional - MAX_LOG_RATIO)
        return LogIntegral(joint.unbiased - train_log_lik, joint.conditional - train_log_lik)

    def draw_effects(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Draw z given the training rows, with log-ratios whose mean ratio estimates their likelihood."""
        if self.has_effects and self.train_counts.any():
            proposal = self.integrand.build_proposal(self.train_counts)
            return list(self.integrand.iterate_nodes(proposal, self.train_counts, self.rng))
        z = self.rng.standard_normal(self.integrand.scale.shape[1:])
        log_ratio = np.zeros(z.shape[1:])
        # An antithetic pair cancels the noise in whatever is linear in z.
        return [(z, log_ratio), (-z, log_ratio)] if self.has_effects else [(z, log_ratio)]


def evaluate_at_predictors(
    evaluate: Evaluator, rows: ModelArrays, predictors: np.ndarray, chunk_size: int
) -> np.ndarray:
    """Evaluate `rows` at `predictors` of (predictors, blocks, rows, draws), as (blocks, rows, draws)."""
    flat = PrecomputedPredictors(
        tuple(predictors.reshape(len(predictors), len(rows), -1)), (), (), rows.data, rows.drawn
    )
    rng = np.random.default_rng(0)
    parts = [
        evaluate(flat.take(slice(start, start + chunk_size)), rng)
        for start in range(0, len(rows), chunk_size)
    ]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(predictors.shape[1:])
