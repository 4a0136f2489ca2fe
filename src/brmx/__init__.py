"""Bayesian multilevel regression from R-style formulas, with brms's answers."""

from brmx.analysis.conditional import conditional_effects
from brmx.analysis.hypotheses import hypothesis
from brmx.analysis.marginal import marginal_epred, marginal_fitted
from brmx.analysis.pooling import shrinkage
from brmx.analysis.sensitivity import powerscale_sensitivity
from brmx.analysis.smooths import conditional_smooths, posterior_smooths
from brmx.api.creation import brm, load
from brmx.api.fit import Fit
from brmx.api.multiple import brm_multiple
from brmx.api.updating import update
from brmx.comparison.criteria import add_criterion
from brmx.comparison.kfold import kfold
from brmx.comparison.loo import loo, reloo
from brmx.comparison.pit import loo_pit
from brmx.comparison.r_squared import bayes_R2, loo_R2
from brmx.comparison.ranking import loo_compare, model_weights
from brmx.comparison.waic import waic
from brmx.errors import BrmxError, BrmxWarning
from brmx.families.public import (
    Beta,
    Family,
    Gamma,
    acat,
    asym_laplace,
    bernoulli,
    beta_binomial,
    binomial,
    categorical,
    cratio,
    cumulative,
    custom_family,
    dirichlet,
    exgaussian,
    exponential,
    frechet,
    gaussian,
    geometric,
    hurdle_cumulative,
    hurdle_gamma,
    hurdle_lognormal,
    hurdle_negbinomial,
    hurdle_poisson,
    inverse_gaussian,
    lognormal,
    mixture,
    multinomial,
    negbinomial,
    poisson,
    shifted_lognormal,
    skew_normal,
    sratio,
    student,
    von_mises,
    weibull,
    zero_inflated_beta,
    zero_inflated_beta_binomial,
    zero_inflated_binomial,
    zero_inflated_negbinomial,
    zero_inflated_poisson,
    zero_one_inflated_beta,
)
from brmx.formula import bf, lf, mvbf, nlf, set_mecor, set_rescor
from brmx.model.model import Model, default_prior
from brmx.plots.chains import plot, plot_diagnostics
from brmx.plots.checks import pp_check
from brmx.plots.contrasts import plot_hypothesis
from brmx.plots.effects import plot_conditional_effects
from brmx.plots.groups import plot_forest, plot_shrinkage
from brmx.plots.smooths import plot_conditional_smooths
from brmx.posterior.coefficients import VarCorr, coef, fixef, ranef
from brmx.posterior.draws import (
    as_draws_df,
    as_matrix,
    ngrps,
    nobs,
    posterior_interval,
    posterior_samples,
    posterior_summary,
    prior_draws,
    variables,
)
from brmx.posterior.summary import prior_summary, summary
from brmx.prediction.arviz_groups import to_arviz
from brmx.prediction.predictions import log_lik, posterior_epred, posterior_linpred, posterior_predict
from brmx.prediction.tables import fitted, predict, residuals
from brmx.prediction.tidy import epred_draws, linpred_draws, predicted_draws
from brmx.priors.rows import prior
from brmx.rstanarm import StanReg, stan_glm, stan_glm_nb, stan_glmer, stan_glmer_nb, stan_lmer
from brmx.storage.fits import save

__version__ = "0.1.0"  # a literal, because importlib.metadata is slow to import

get_prior = default_prior
set_prior = prior

__all__ = [
    "Beta",
    "BrmxError",
    "BrmxWarning",
    "Family",
    "Fit",
    "Gamma",
    "Model",
    "StanReg",
    "VarCorr",
    "acat",
    "add_criterion",
    "as_draws_df",
    "as_matrix",
    "asym_laplace",
    "bayes_R2",
    "bernoulli",
    "beta_binomial",
    "bf",
    "binomial",
    "brm",
    "brm_multiple",
    "categorical",
    "coef",
    "conditional_effects",
    "conditional_smooths",
    "cratio",
    "cumulative",
    "custom_family",
    "default_prior",
    "dirichlet",
    "epred_draws",
    "exgaussian",
    "exponential",
    "fitted",
    "fixef",
    "frechet",
    "gaussian",
    "geometric",
    "get_prior",
    "hurdle_cumulative",
    "hurdle_gamma",
    "hurdle_lognormal",
    "hurdle_negbinomial",
    "hurdle_poisson",
    "hypothesis",
    "inverse_gaussian",
    "kfold",
    "lf",
    "linpred_draws",
    "load",
    "log_lik",
    "lognormal",
    "loo",
    "loo_R2",
    "loo_compare",
    "loo_pit",
    "marginal_epred",
    "marginal_fitted",
    "mixture",
    "model_weights",
    "multinomial",
    "mvbf",
    "negbinomial",
    "ngrps",
    "nlf",
    "nobs",
    "plot",
    "plot_conditional_effects",
    "plot_conditional_smooths",
    "plot_diagnostics",
    "plot_forest",
    "plot_hypothesis",
    "plot_shrinkage",
    "poisson",
    "posterior_epred",
    "posterior_interval",
    "posterior_linpred",
    "posterior_predict",
    "posterior_samples",
    "posterior_smooths",
    "posterior_summary",
    "powerscale_sensitivity",
    "pp_check",
    "predict",
    "predicted_draws",
    "prior",
    "prior_draws",
    "prior_summary",
    "ranef",
    "reloo",
    "residuals",
    "save",
    "set_mecor",
    "set_prior",
    "set_rescor",
    "shifted_lognormal",
    "shrinkage",
    "skew_normal",
    "sratio",
    "stan_glm",
    "stan_glm_nb",
    "stan_glmer",
    "stan_glmer_nb",
    "stan_lmer",
    "student",
    "summary",
    "to_arviz",
    "update",
    "variables",
    "von_mises",
    "waic",
    "weibull",
    "zero_inflated_beta",
    "zero_inflated_beta_binomial",
    "zero_inflated_binomial",
    "zero_inflated_negbinomial",
    "zero_inflated_poisson",
    "zero_one_inflated_beta",
]
