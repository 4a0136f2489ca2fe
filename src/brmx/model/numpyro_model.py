"""The model as a plain NumPyro program, with non-centred group effects."""

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Distribution, Normal, constraints

from brmx.arrays import Array
from brmx.errors import BrmxError
from brmx.families.arguments import FamilyArguments
from brmx.latent.problem import ModelArrays
from brmx.model.ignored_rows import replace_ignored_rows
from brmx.model.specification import ModelSpecification
from brmx.terms.base import add_response_suffix


class ResponseDistribution(Distribution):
    """The distribution of the response, with one batch variable for each row."""

    support = constraints.real

    def __init__(self, specification: ModelSpecification, arguments: FamilyArguments) -> None:
        self.specification, self.arguments = specification, arguments
        super().__init__(batch_shape=arguments["y"].shape[:1], event_shape=arguments["y"].shape[1:])

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        # With several responses or imputed ones, the family does not read the response from "y" alone.
        responses = self.specification.responses
        columns = {
            add_response_suffix("y", resp): value[:, index]
            for index, resp in enumerate(self.specification.response_labels)
            if resp and value.shape[1] == len(responses)
        }
        imputed = [add_response_suffix("y", response.label) for response in responses if response.is_imputed]
        changed = {name: column for name, column in (columns | {"y": value}).items() if name not in imputed}
        return self.specification.compute_log_density(self.arguments.with_values(**changed))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        if self.specification.family.sample is None or sample_shape:
            raise BrmxError("This response cannot be drawn within NumPyro. Use posterior_predict() on a fit.")
        return self.arguments.call(self.specification.family.sample, key=key)


def run_numpyro_model(specification: ModelSpecification, rows: ModelArrays, observed: bool) -> None:
    rows = replace_ignored_rows(specification, rows) if observed else rows
    with numpyro.handlers.trace() as prior_sites:
        values = {parameter.name: parameter.sample_site() for parameter in specification.parameters}
    values, effects = specification.compute_derived_parameters(values), []
    for groups in specification.groups:
        effects.append(numpyro.deterministic(f"r_{groups.name}", groups.sample_effects(values)))
    for latent in specification.latents:
        normals = Normal().expand((len(latent.latent_predictors), latent.level_count)).to_event(2)
        effects.append(
            latent.compute_cholesky_factor(values)
            @ numpyro.sample(f"z_{latent.latent_predictors[0].latent_name}", normals)
        )
    for variable in specification.get_summary_variables(values):
        if variable.name not in prior_sites:
            numpyro.deterministic(variable.name, variable.value)

    predictors = rows.predictors(
        jnp.concatenate([np.zeros(0), *specification.compute_coefficient_blocks(values)]), effects
    )
    arguments = specification.compute_family_arguments(values, predictors, rows.data)
    for name, log_density in arguments.term_log_densities.items():
        numpyro.factor(f"log density of {name}", log_density.sum())
    with numpyro.plate("row", len(rows)):
        numpyro.sample(
            "y", ResponseDistribution(specification, arguments), obs=rows.data["y"] if observed else None
        )
