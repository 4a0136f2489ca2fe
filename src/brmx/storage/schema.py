"""The names that files use, mapped to today's classes, attributes and keys.

Tags and field names in files are frozen. After a class is renamed or moved, change only its import and its
first argument. After an attribute is renamed, replace `"old_name"` with `old_name="new_name"`. Any other
change to what is stored needs an entry in `migrations.py`. New terms, and classes in packages that this one
must not import, such as `Fit`, register themselves with `stored_as`.
"""

from brmx.design.contrasts import Coding
from brmx.design.grouping import Grouping, PooledGrouping
from brmx.design.matrix import Matrix
from brmx.design.scope import TransformState
from brmx.design.splines.cubic import CubicSpline
from brmx.design.splines.mixed import Spline
from brmx.design.splines.thin_plate import ThinPlate
from brmx.design.variable import Variable
from brmx.formula.nodes import Call, Literal, Name
from brmx.latent.samples import Samples, Settings
from brmx.model.additions import Additions
from brmx.model.categories import Categories
from brmx.model.response import ResponseModel
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.stored_types import register_type
from brmx.terms.auxiliary import Auxiliary
from brmx.terms.base import LinearPredictor, PredictorTerm
from brmx.terms.category_specific import CategorySpecific
from brmx.terms.covariance import DecomposedGroupLevelTerm
from brmx.terms.gp.process import ExactProcess, GaussianProcess, HilbertProcess
from brmx.terms.group_components import GroupLevelComponent
from brmx.terms.groups import GroupLevelTerm
from brmx.terms.imputation import Imputation
from brmx.terms.known_covariance import KnownCovariance
from brmx.terms.measurement import MeasurementError
from brmx.terms.membership import Membership
from brmx.terms.mixing import MixtureWeights, OrderedIntercepts
from brmx.terms.monotonic import Monotonic
from brmx.terms.nonlinear import NonLinear
from brmx.terms.offset import Offset
from brmx.terms.population import Population
from brmx.terms.products import LatentCovariate, Placeholder, Product
from brmx.terms.rescor import ResidualCorrelation
from brmx.terms.series.base import AutocorrelationTerm
from brmx.terms.series.latent_residuals import LatentResiduals
from brmx.terms.series.observed_residuals import CorrelatedResiduals, LaggedResiduals
from brmx.terms.series.structures import Arma, CompoundSymmetry, CorrelationStructure, Unstructured
from brmx.terms.series.time_index import TimeIndex
from brmx.terms.shrinkage import R2D2, Horseshoe, Shrinkage
from brmx.terms.smooth import Smooth
from brmx.terms.smooth_function import Inputs, SmoothFunctionTerm
from brmx.terms.special import SpecialEffects
from brmx.terms.strata import Strata
from brmx.terms.structured import StructuredGroupLevelTerm
from brmx.terms.thresholds import Thresholds

# The keys of `Samples.values`, from the form in files to today's form, where * is any text. Other keys are
# brms's variable names or NumPyro's sites, which are public and do not change.
VALUE_KEYS = {
    "* by step": "*_by_step",
    "shrunken scales*": "shrunken_scales*",
    "gp_*": "gp_*",
}

# Fits. Criteria are stored separately, by `criteria.py`.
register_type(
    Posterior,
    None,
    "formula",
    "data",
    "samples",
    "settings",
    "observations",
    transient=("file", "criteria"),
    recipe="specification",
)

# Design matrices
register_type(Coding, "Coding", "labels", "indicated", "contrasts")
register_type(Grouping, "Grouping", "factors", "levels", "cells", memory="state")
register_type(PooledGrouping, "PooledGrouping")
register_type(Matrix, "Matrix", "intercept", "variables", "terms", "r_names", "names")
register_type(TransformState, "Memory", "kinds", learned="estimates")
register_type(CubicSpline, "CubicSpline", "knots", "curvatures")
register_type(Spline, "Spline", "margins", "transform", "blocks")
register_type(ThinPlate, "ThinPlate", "centre", "knots", "order", "weights", "sizes")
register_type(
    Variable,
    "Variable",
    "expression",
    "levels",
    "ordered",
    "column_labels",
    "contrast",
    "base",
    "allow_infinite",
    memory="state",
)

# Formulas
register_type(Name, "Name", "name")
register_type(Literal, "Literal", "value")
register_type(Call, "Call", "function", "args", "keywords")

# Models
register_type(Additions, "Additions", "variables", "weight_scale", "se_adds_sigma")
register_type(Categories, "Categories", "labels", "values", "first_code")
register_type(
    ModelSpecification,
    "ModelSpecification",
    "formula_lines",
    "responses",
    "linear_predictors",
    "terms",
    "priors",
    "has_correlated_residuals",
    "data2",
    "knots",
    "parent",
)
register_type(
    ResponseModel,
    "ResponseModel",
    "label",
    "declared_family",
    "variable",
    "categories",
    "additions",
    "subset",
    "is_imputed",
)

# Priors
register_type(Key, "Key", "class_", "coef", "group", "resp", "dpar", "nlpar")
register_type(Prior, "Prior", "prior", "key", "lb", "ub", "tag", "source")
register_type(PriorTable, "PriorTable", "defaults", users="user_rows")

# Draws
register_type(
    Settings,
    "Settings",
    "chains",
    "draws",
    "warmup",
    "thin",
    "adapt_delta",
    "max_treedepth",
    "seed",
    "min_ess",
    "algorithm",
    "sample_prior",
    "imputations",
    "cores",
)
register_type(
    Samples,
    "Samples",
    "values",
    "effects",
    "statistics",
    "warmup",
    "latents",
    "partial_log_density",
    "transitions_per_draw",
    "successive_energies",
    "discarded_divergences",
)

# Terms
register_type(
    Auxiliary, "Auxiliary", "dpar", "prior", "lower", "upper", "fixed", "resp", guess="initial_value"
)
register_type(
    LinearPredictor,
    "Slot",
    "dpar",
    "intercept_prior",
    "resp",
    "is_nlpar",
    spread_prior="sd_prior",
    centre="initial_location",
    span="scale",
    role="latent_name",
)
register_type(PredictorTerm, None, slot="predictor")
register_type(
    CategorySpecific,
    "CategorySpecific",
    "matrix",
    thresholds="coefficients_per_column",
    sizes="column_scales",
)
register_type(
    DecomposedGroupLevelTerm, "DecomposedGroups", "concentration", "shape", "rate", times="multiplier_dpar"
)
register_type(Inputs, "Inputs", "call", "variables", "by")
register_type(SmoothFunctionTerm, None, "inputs", "labels")
register_type(
    GaussianProcess,
    None,
    "kernel",
    "length_priors",
    copy="by_index",
    unit="distance_unit",
    guesses="initial_values",
)
register_type(
    HilbertProcess, "HilbertProcess", "centre", reach="boundary_half_widths", waves="basis_count_per_input"
)
register_type(ExactProcess, "ExactProcess", "points")
register_type(GroupLevelComponent, "Member", "matrix", "membership", slot="predictor", sizes="column_scales")
register_type(GroupLevelTerm, "Groups", "grouping", members="components", blocks="block_sizes")
register_type(
    Imputation,
    "Imputation",
    "resp",
    "variable",
    "error",
    "bounds",
    "truncation",
    levels="level_count",
    shift="shift_dpar",
)
register_type(
    MeasurementError,
    "MeasurementError",
    "measured",
    "errors",
    "grouping",
    "is_correlated",
    levels="level_count",
    guesses="initial_values",
)
register_type(Membership, "Membership", "weights", "is_scaled", "covariates", count="member_count")
register_type(MixtureWeights, "Shares", "names", "fixed", "resp")
register_type(OrderedIntercepts, "OrderedIntercepts", "populations")
register_type(Monotonic, "Monotonic", "variable", "id", lowest="min_value", steps="step_count")
register_type(NonLinear, "NonLinear", "expression", "inputs", "covariates")
register_type(Offset, "Offset", "variable")
register_type(
    Population,
    "Population",
    "matrix",
    "means",
    lends_intercept="has_external_intercept",
    sizes="column_scales",
)
register_type(KnownCovariance, "Relatedness", "labels", "matrix", unit="scale", fitted="fitted_count")
register_type(ResidualCorrelation, "ResidualCorrelation", "labels")
register_type(CorrelationStructure, None)
register_type(Arma, "Arma", "orders", "is_bounded")
register_type(CompoundSymmetry, "CompoundSymmetry")
register_type(Unstructured, "Unstructured", "labels")
register_type(
    AutocorrelationTerm, None, "shape", timeline="time_index", pattern="structure", kinds="mask_count"
)
register_type(LaggedResiduals, "LaggedResiduals")
register_type(CorrelatedResiduals, "CorrelatedResiduals")
register_type(LatentResiduals, "LatentResiduals", "is_lagged", "is_recursive", levels="level_count")
register_type(TimeIndex, "Timeline", "time", "grouping", "times")
register_type(Shrinkage, None, "targets", "labels", "settings", sigma="sigma_name")
register_type(Horseshoe, "Horseshoe")
register_type(R2D2, "R2D2")
register_type(Smooth, "Smooth", "spline", sizes="column_scales")
register_type(Placeholder, "Placeholder")
register_type(LatentCovariate, "Uncertain", "variable", supplied_as="key", typical="fill_value")
register_type(Product, "Product", "name", "term", "monotonic", uncertain="latent_covariates")
register_type(SpecialEffects, "SpecialEffects", "matrix", "products", "varying", sizes="column_scales")
register_type(Strata, "Strata", "name", "variables", of_level="level_strata")
register_type(
    StructuredGroupLevelTerm,
    "StructuredGroups",
    "strata",
    relatedness="known_covariance",
    positions="sd_indices",
    split="is_stratified",
    related="has_known_covariance",
    heavy="is_student_t",
)
register_type(
    Thresholds, "Thresholds", "population", "grouping", "ordered", "equidistant", guesses="initial_values"
)
