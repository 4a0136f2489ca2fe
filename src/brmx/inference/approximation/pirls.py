"""Penalised iteratively reweighted least squares: the mode of the coefficients and effects."""

from typing import NamedTuple

import numpy as np

from brmx.inference.approximation.row_density import DensityEvaluation, RowDensity
from brmx.inference.partition import BlockPartition, has_eigenbasis
from brmx.inference.quadratic.curvature import build_weight_matrix
from brmx.inference.quadratic.design import StackedDesign
from brmx.inference.quadratic.equations import (
    Derivatives,
    ModeEstimate,
    NormalEquations,
    QuadraticApproximation,
    solve_normal_equations,
)
from brmx.latent.problem import Hyperparameters, LatentGaussianProblem, ModelArrays
from brmx.newton import search_line

MAX_STEPS = 30
MAX_HALVINGS = 30
MIN_IMPROVEMENT = 0.02  # of the log-density
MAX_CROSS_TERMS = 4_000_000  # with more second derivatives, those between predictors are ignored


class Iterate(NamedTuple):
    """An estimate and what the model gives there."""

    loss: float  # minus the log-density, with the effects' prior
    estimate: ModeEstimate
    evaluation: DensityEvaluation
    predictors: np.ndarray  # (predictors, rows)
    standardized: np.ndarray  # the effects divided by their scales


class PirlsSolver:
    """Holds the compressed rows. Its results depend only on the arguments of each call."""

    def __init__(
        self, problem: LatentGaussianProblem, partition: BlockPartition, rows: ModelArrays, counts: np.ndarray
    ) -> None:
        self.problem, self.counts = problem, counts
        self.design = StackedDesign(rows, partition, problem.factors)
        self.density = RowDensity(problem, rows, counts)

    def create_initial_estimate(self) -> ModeEstimate:
        design = self.design
        scales = np.repeat(
            self.problem.likelihood.predictor_scales, [matrix.shape[1] for matrix in design.rows.columns]
        )
        standard_errors = 0.1 * scales / np.maximum(np.sqrt(np.square(design.x).mean(0)), 1e-100)
        return ModeEstimate(
            self.problem.parameters.initial_coefficients,
            np.zeros(design.z.shape[1]),
            standard_errors,
            None,
            {},
        )

    def find_conditional_mode(self, unconstrained: np.ndarray, start: ModeEstimate) -> QuadraticApproximation:
        """Search from `start` for the mode given the hyperparameters, and return the quadratic there."""
        design, hyper, is_free = (
            self.design,
            self.density.constrain(unconstrained),
            self.problem.parameters.is_free,
        )
        inverse_scale = design.expand_scales(
            tuple(np.linalg.pinv(scale.T, rcond=0).T for scale in hyper.scales)
        )

        def evaluate(estimate: ModeEstimate) -> Iterate:
            coefficients = hyper.compute_coefficients(estimate.free)
            predictors = np.array(
                design.rows.predictors(coefficients, design.split_effects(estimate.effects))
            )
            evaluation = self.density.evaluate(unconstrained, estimate.free, predictors)
            v = inverse_scale @ estimate.effects
            loss = 0.5 * v @ design.apply_prior_precision(v) - evaluation.log_density
            return Iterate(loss if np.isfinite(loss) else np.inf, estimate, evaluation, predictors, v)

        def solve(current: Iterate, score_weight: float = 1.0) -> NormalEquations:
            derivatives = self._differentiate(unconstrained, current, score_weight)
            return solve_normal_equations(
                design, hyper, is_free, current.estimate, current.standardized, derivatives
            )

        def take_step(length: float) -> Iterate:
            free, effects = current.estimate.free, current.estimate.effects
            step = {
                "free": free + length * equations.free_step,
                "effects": effects + length * (equations.effects - effects),
            }
            return evaluate(current.estimate._replace(**step))

        current = min(map(evaluate, _list_starting_estimates(start, hyper)), key=lambda iterate: iterate.loss)
        for step_index in range(MAX_STEPS):
            equations = solve(current)
            standard_errors = np.linalg.norm(equations.covariance_factor, axis=1) + ~is_free
            current = current._replace(
                estimate=current.estimate._replace(standard_errors=standard_errors, bases=equations.bases)
            )
            if not equations.expected_improvement > MIN_IMPROVEMENT or step_index == MAX_STEPS - 1:
                break
            trial = search_line(take_step, current.loss, MAX_HALVINGS)
            if trial is None or not trial.loss < current.loss - MIN_IMPROVEMENT:
                break
            current = trial
        if equations.expected_improvement > MIN_IMPROVEMENT and take_step(1.0).loss == np.inf:
            # The mode lies on the boundary of what a link allows, so centre the map there and not beyond.
            equations = solve(current, score_weight=0.0)
        return self._build_approximation(hyper, current.estimate, equations)

    def _differentiate(self, unconstrained: np.ndarray, current: Iterate, score_weight: float) -> Derivatives:
        """Take second derivatives as secants, which also span a density's non-differentiable points."""
        _, estimate, evaluation, predictors, _ = current
        precision, scales = evaluation.hyper.precision, self.problem.likelihood.predictor_scales
        secants, has_cross_terms = [], len(predictors) * predictors.size <= MAX_CROSS_TERMS
        for index, (scores, scale) in enumerate(zip(evaluation.row_scores, scales, strict=True)):
            step = np.zeros((len(predictors), 1))
            step[index] = 0.5 / max(np.sqrt(np.average(scores**2, weights=self.counts)), 1 / scale)
            below, above = (
                self.density.evaluate(
                    unconstrained, estimate.free + sign * estimate.standard_errors, predictors + sign * step
                )
                for sign in (-1, 1)
            )
            change = below.row_scores - above.row_scores
            secants.append((change if has_cross_terms else change[[index]]) / (2 * step[index]))
        if gaussian := self.density.gaussian_rows:
            secants = [(precision * gaussian.weight * gaussian.power)[None]]
        return Derivatives(
            build_weight_matrix(np.array(secants), evaluation.row_scores, self.counts / precision),
            np.nan_to_num(
                score_weight * self.counts * evaluation.row_scores / precision, posinf=0, neginf=0
            ).ravel(),
            np.fmax((below.prior_score - above.prior_score) / (2 * estimate.standard_errors), 0),
            evaluation.prior_score,
        )

    def _build_approximation(
        self, hyper: Hyperparameters, mode: ModeEstimate, equations: NormalEquations
    ) -> QuadraticApproximation:
        design, sparse_factors, bases = self.design, self.design.partition.sparse_factors, dict(mode.bases)
        factor_products = dict.fromkeys(sparse_factors[-1:], equations.products)
        for f in sparse_factors[:-1]:
            # This working response keeps the mode the mean of the factor's conditional.
            weights = design.compute_marginal_weights(equations.derivatives.weights, f, hyper)
            effects = np.where(np.arange(len(mode.effects)) < design.get_slice(f).stop, mode.effects, 0.0)
            factor_products[f] = design.compute_products(
                weights, equations.derivatives.scores + weights @ (design.z @ effects)
            )
        for f in sparse_factors:
            if has_eigenbasis(self.problem.factors[f].prior):
                indices = design.get_sparse_slice(f)
                bases[f] = bases[f].diagonalize(factor_products[f].sparse[indices, indices])
        return QuadraticApproximation(
            self.problem, design, self.counts, hyper, mode._replace(bases=bases), equations, factor_products
        )


def _list_starting_estimates(start: ModeEstimate, hyper: Hyperparameters) -> list[ModeEstimate]:
    """If the coefficient Jacobian has changed, add an estimate that keeps the coefficients as they were."""
    if hyper.coefficient_jacobian is None:
        return [start]
    updated = start._replace(jacobian_norms=np.maximum(hyper.jacobian_norms, 1e-100))
    if start.jacobian_norms is None:
        return [updated]
    return [updated, updated._replace(free=start.free * start.jacobian_norms / updated.jacobian_norms)]
