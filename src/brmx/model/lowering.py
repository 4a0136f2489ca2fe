"""Lower a model to the latent Gaussian problem that inference solves."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, PyTree, Values
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family
from brmx.families.modifiers import CENSORING_INDICATORS
from brmx.latent.priors import IidPrior
from brmx.latent.problem import (
    GaussianRows,
    Hyperparameters,
    LatentFactor,
    LatentGaussianProblem,
    ModelArrays,
    ParameterSpace,
    RowLikelihood,
)
from brmx.model.ignored_rows import replace_ignored_rows
from brmx.model.specification import ModelSpecification
from brmx.parameters.scalars import Scalars
from brmx.terms.capabilities import is_linear_term


def build_problem(specification: ModelSpecification, rows: ModelArrays) -> LatentGaussianProblem:
    groups = [
        LatentFactor(len(term.grouping.levels), term.level_prior or IidPrior())
        for term in specification.groups
    ]
    latents = [LatentFactor(term.level_count, IidPrior()) for term in specification.latents]
    likelihood = _build_likelihood(specification, rows)
    return LatentGaussianProblem(
        rows=replace_ignored_rows(specification, rows),
        factors=(*groups, *latents),
        group_factor_count=len(groups),
        parameters=_build_parameter_space(specification, likelihood.has_precision),
        likelihood=likelihood,
    )


def _build_likelihood(specification: ModelSpecification, rows: ModelArrays) -> RowLikelihood:
    def compute_log_density(values: Values, predictors: list[Array], data: Values) -> Array:
        return specification.compute_fitted_log_density(
            specification.compute_family_arguments(values, predictors, data)
        )

    family, has_one_formula = specification.family, specification.predictor_names == ["mu"]
    is_linear = all(is_linear_term(term) for term in specification.terms)
    is_gaussian = (
        family.conjugate and has_one_formula and family.get_dpar("mu").link == "identity" and is_linear
    )
    return RowLikelihood(
        log_density=compute_log_density,
        predictor_scales=tuple(predictor.scale for predictor in specification.linear_predictors),
        couples_rows=specification.couples_rows,
        has_nonlinear_terms=not is_linear,
        has_precision=has_one_formula and family.precision is not None,
        supports_smoothing=family.is_nonsmooth,
        censoring_indicators=tuple(name for name in rows.data if name.startswith(CENSORING_INDICATORS)),
        convert_to_gaussian=partial(_convert_to_gaussian, family) if is_gaussian else None,
    )


def _convert_to_gaussian(family: Family, data: Values) -> GaussianRows:
    assert family.conjugate
    response, weight, power = np.broadcast_arrays(*FamilyArguments(data).call(family.conjugate))
    log_jacobian = -response if family.is_log_scale else 0.0
    return GaussianRows(response, weight, power, power * (np.log(weight / (2 * np.pi)) / 2 + log_jacobian))


def _build_parameter_space(specification: ModelSpecification, has_precision: bool) -> ParameterSpace:
    parameters = specification.parameters
    initial_values = [parameter.initial_unconstrained for parameter in parameters]
    sizes = [len(initial_value) for initial_value in initial_values]
    hyperparameter_slices = _build_slices(sizes)
    coefficient_slices = _build_slices([len(parameter.is_free) for parameter in parameters])
    derived = [parameter for parameter in parameters if parameter.derived_name and len(parameter.is_free)]
    mixed_count = sum(
        parameter.derived_column_count for parameter in derived if isinstance(parameter, Scalars)
    )
    is_free = np.concatenate([parameter.is_free for parameter in parameters])
    compute_precision = specification.family.precision if has_precision else None

    def constrain(unconstrained: Array, prior_parameters: PyTree) -> Hyperparameters:
        values, log_jacobian = {}, jnp.zeros(())
        for parameter, indices, prior in zip(
            parameters, hyperparameter_slices, prior_parameters, strict=True
        ):
            values[parameter.name], term = parameter.constrain(unconstrained[indices], prior)
            log_jacobian += term
        scalars = {name: value[0] for name, value in values.items()}
        values = specification.compute_derived_parameters(values)
        return Hyperparameters(
            values,
            log_jacobian,
            concatenate_coefficients(values),
            compute_coefficient_jacobian(values) if derived else None,
            tuple(
                term.compute_cholesky_factor(values) for term in specification.groups + specification.latents
            ),
            FamilyArguments(scalars).call(compute_precision) if compute_precision else jnp.ones(()),
            (
                *(term.get_degrees_of_freedom(values) for term in specification.groups),
                *(None for _ in specification.latents),
            ),
        )

    def insert_coefficients(values: Values, free: Array) -> Values:
        updated = {
            parameter.name: values[parameter.name] + free[indices][: len(values[parameter.name])]
            for parameter, indices in zip(parameters, coefficient_slices, strict=True)
            if len(parameter.is_free)
        }
        return specification.compute_derived_parameters(values | updated)

    def concatenate_coefficients(values: Values) -> Array:
        return jnp.concatenate([np.zeros(0), *specification.compute_coefficient_blocks(values)])

    def compute_coefficient_jacobian(values: Values) -> Array:
        _, push_forward = jax.linearize(
            lambda free: concatenate_coefficients(insert_coefficients(values, free)), np.zeros(len(is_free))
        )
        if mixed_count:
            return jax.vmap(push_forward, out_axes=1)(np.diag(is_free.astype(float)))
        return push_forward(is_free.astype(float))

    def compute_log_prior(values: Values, prior_parameters: PyTree) -> Array:
        terms = (
            parameter.log_kernel(values[parameter.name], prior)
            for parameter, prior in zip(parameters, prior_parameters, strict=True)
        )
        return sum(terms, jnp.zeros(()))

    return ParameterSpace(
        prior_parameters=[parameter.prior_parameters for parameter in parameters],
        constrain=constrain,
        insert_coefficients=insert_coefficients,
        log_prior=compute_log_prior,
        initial_hyperparameters=np.concatenate(initial_values),
        initial_coefficients=np.concatenate([parameter.initial_coefficients for parameter in parameters]),
        is_log_sd=np.repeat([parameter.is_sd for parameter in parameters], sizes),
        is_log_length_scale=np.repeat([parameter.is_length_scale for parameter in parameters], sizes),
        is_free=is_free,
        has_coefficient_jacobian=bool(derived),
        mixed_coefficient_count=mixed_count,
    )


def _build_slices(sizes: list[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]
