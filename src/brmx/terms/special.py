"""The coefficients of `mo()`, `me()` and `mi()`, alone or in interactions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import prod

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.design import Matrix
from brmx.design.matrix import compute_row_kronecker
from brmx.formula import Expression
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.parameters.simplex import Simplex
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Design, LinearPredictor, PredictorTerm, compute_column_rms
from brmx.terms.context import TermContext
from brmx.terms.monotonic import Monotonic
from brmx.terms.products import Product, build_products
from brmx.terms.variables import SummaryVariable


@dataclass(frozen=True)
class SpecialEffects(PredictorTerm):
    """One coefficient for each product, which has a design column for each monotonic step.

    In those columns, which the sampler whitens, measurements replace true values.
    `compute_predictor_terms` adds the difference, and any group-level slopes.
    """

    matrix: Matrix  # with an intercept, which only decides how factors are coded
    products: tuple[Product, ...]
    column_scales: np.ndarray
    varying: tuple[str, ...] = ()  # the names of the products with group-level slopes

    @classmethod
    def from_data(
        cls,
        predictor: LinearPredictor,
        terms: Sequence[tuple[Expression, ...]],
        imputed: Collection[Expression],
        frame: pd.DataFrame,
    ) -> SpecialEffects:
        """Build the term. `imputed` holds the responses that have `mi()`."""
        matrix, products = build_products(terms, imputed, frame)
        unscaled = cls(predictor, matrix, products, np.ones(len(products)))
        blocks = unscaled._build_blocks(frame, is_training=True)
        totals = [columns.sum(1) for _, columns in blocks]
        return replace(unscaled, column_scales=compute_column_rms(np.column_stack(totals)))

    @property
    def name(self) -> str:
        return self.predictor.add_suffix("bsp")

    @property
    def _step_coefficients_name(self) -> str:
        return f"{self.name}_by_step"

    @property
    def is_linear_in_training(self) -> bool:
        return not self.varying and not any(product.latent_covariates for product in self.products)

    @property
    def _simplexes(self) -> dict[str, Monotonic]:
        return {label: monotonic for product in self.products for monotonic, label in product.monotonic}

    def _get_simplex_name(self, label: str) -> str:
        return f"simo_{self.predictor.add_prefix(label)}"

    def get_slope_predictor(self, name: str) -> LinearPredictor:
        """Return the linear predictor of the group-level deviations of the coefficient `name`."""
        column_scale = self.column_scales[[product.name for product in self.products].index(name)]
        scale = float(self.predictor.scale / column_scale)
        return replace(self.predictor, initial_location=0.0, scale=scale, latent_name=name)

    def get_default_priors(self) -> list[Prior]:
        get_key = self.predictor.get_prior_key
        rows = [Prior("", get_key("b", coef)) for coef in ("", *self.matrix.names[1:])]
        return rows + [Prior("dirichlet(1)", get_key("simo", label)) for label in self._simplexes]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        names, get_key = self.matrix.names[1:], self.predictor.get_prior_key
        coefficients = Scalars(
            self.name,
            tuple(f"bsp_{self.predictor.add_prefix(name)}" for name in names),
            tuple(priors.resolve_scalar(get_key("b", name)) for name in names),
            np.zeros(len(names)),
            0.1 * self.predictor.scale / self.column_scales,
            is_linear=True,
        )
        if self._simplexes:
            coefficients = replace(
                coefficients,
                derived_name=self._step_coefficients_name,
                derived_column_count=sum(product.column_count for product in self.products),
            )
        simplexes = (
            Simplex(
                self._get_simplex_name(label),
                priors.resolve_concentration(get_key("simo", label), ("dirichlet",), monotonic.step_count),
            )
            for label, monotonic in self._simplexes.items()
        )
        return [coefficients, *simplexes]

    def _compute_step_sizes(self, product: Product, values: Values) -> Array:
        """Return the weight of each of the product's columns. They average 1."""
        step_sizes: Array = np.ones(1)
        for monotonic, label in product.monotonic:
            factor = monotonic.step_count * values[self._get_simplex_name(label)]
            step_sizes = (factor[:, None] * step_sizes).ravel()
        return step_sizes

    def compute_generic_step_sizes(self) -> list[np.ndarray]:
        """Return each product's step sizes at an irregular point of the simplexes.

        A linear relation that holds there is no coincidence, so it holds with positive prior probability.
        """
        rng = np.random.default_rng(0)
        values = {
            self._get_simplex_name(label): rng.dirichlet(np.full(monotonic.step_count, 10.0))
            for label, monotonic in self._simplexes.items()
        }
        return [self._compute_step_sizes(product, values) for product in self.products]

    def compute_derived_parameters(self, values: Values) -> Values:
        if not self._simplexes:
            return {}
        by_product = [
            values[self.name][index] * self._compute_step_sizes(product, values)
            for index, product in enumerate(self.products)
        ]
        return {self._step_coefficients_name: jnp.concatenate(by_product)}

    def _build_blocks(self, frame: pd.DataFrame, is_training: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each product's (rows, steps) columns, without and with its covariates' measurements."""
        blocks = []
        for product, column in zip(self.products, self.matrix.build(frame)[:, 1:].T, strict=True):
            known_columns = column[:, None]
            for monotonic, _ in product.monotonic:
                known_columns = compute_row_kronecker(known_columns, monotonic.build_step_indicators(frame))
            measured = np.ones(len(frame))
            for covariate in product.latent_covariates:
                measured = measured * covariate.read_measurements(frame, is_training)
            blocks.append((known_columns, known_columns * measured[:, None]))
        return blocks

    def _build_design(self, frame: pd.DataFrame, is_training: bool) -> Design:
        blocks, data = self._build_blocks(frame, is_training), {}
        for product, (known_columns, _) in zip(self.products, blocks, strict=True):
            if product.latent_covariates or product.name in self.varying:
                data[self.predictor.get_data_key(product.name)] = known_columns
            for covariate in product.latent_covariates:
                key = self.predictor.get_data_key(covariate.key)
                data[key] = covariate.read_measurements(frame, is_training)
        matrix = np.hstack([columns for _, columns in blocks])
        return Design({self.name: (self.predictor.name, matrix)}, data=data)

    def build_design(self, frame: pd.DataFrame) -> Design:
        return self._build_design(frame, is_training=False)

    def build_training_design(self, frame: pd.DataFrame) -> Design:
        return self._build_design(frame, is_training=True)

    def compute_predictor_terms(self, context: TermContext) -> Values:
        get_key, additions = self.predictor.get_data_key, []
        for index, product in enumerate(self.products):
            if get_key(product.name) not in context.data:
                continue
            known = (
                context.data[get_key(product.name)] * self._compute_step_sizes(product, context.values)
            ).sum(1)
            keys = [covariate.key for covariate in product.latent_covariates]
            measured = prod(context.data[get_key(key)] for key in keys)
            true_value = prod(context.latent_covariates.get(key, context.data[get_key(key)]) for key in keys)
            additions.append(context.values[self.name][index] * known * (true_value - measured))
            if product.name in self.varying:
                slope = context.get_predictor(self.get_slope_predictor(product.name))
                additions.append(slope * known * true_value)
        return {self.predictor.name: sum(additions[1:], additions[0])} if additions else {}

    def get_reference_values(self, frame: pd.DataFrame) -> dict[str, object]:
        """Return the columns' values in the row that has the lower median of each monotonic variable."""
        reference_values = {}
        for monotonic in self._simplexes.values():
            order = np.argsort(monotonic.variable.evaluate(frame), kind="stable")
            for name in monotonic.variable.state.kinds:
                reference_values[name] = frame[name].iloc[order[(len(frame) - 1) // 2]]
        return reference_values

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        labels = [self.predictor.add_prefix(product.name) for product in self.products]
        variables = [
            SummaryVariable(f"bsp_{label}", "bsp", label, value)
            for label, value in zip(labels, values[self.name], strict=True)
        ]
        for name in map(self._get_simplex_name, self._simplexes):
            variables += [
                SummaryVariable(f"{name}[{step}]", "simo", f"{name.removeprefix('simo_')}[{step}]", value)
                for step, value in enumerate(values[name], 1)
            ]
        return variables
