"""A fitted model. Its methods are the package's functions: `fit.ranef()` is `brmx.ranef(fit)`."""

from functools import cached_property
from typing import TYPE_CHECKING

from brmx.analysis import conditional, hypotheses, marginal, pooling, sensitivity, smooths
from brmx.api import updating
from brmx.comparison import criteria as stored_criteria
from brmx.comparison import kfold, loo, pit, r_squared, waic
from brmx.plots import chains, checks, contrasts, groups
from brmx.plots import effects as effect_plots
from brmx.plots import smooths as smooth_plots
from brmx.posterior import coefficients, draws, summary
from brmx.posterior.container import Posterior
from brmx.prediction import arviz_groups, predictions, tables, tidy
from brmx.storage import fits as saved_fits
from brmx.stored_types import stored_as

if TYPE_CHECKING:
    from xarray import DataTree


@stored_as("Fit")
class Fit(Posterior):
    """A fitted model, as returned by `brm`. Every function that takes a fit first is also a method."""

    prior_summary = summary.prior_summary
    summary = summary.summary

    fixef = coefficients.fixef
    ranef = coefficients.ranef
    coef = coefficients.coef
    VarCorr = coefficients.VarCorr

    variables = draws.variables
    as_draws_df = draws.as_draws_df
    as_matrix = draws.as_matrix
    posterior_samples = draws.posterior_samples
    posterior_summary = draws.posterior_summary
    posterior_interval = draws.posterior_interval
    prior_draws = draws.prior_draws
    nobs = draws.nobs
    ngrps = draws.ngrps
    to_arviz = arviz_groups.to_arviz

    posterior_linpred = predictions.posterior_linpred
    posterior_epred = predictions.posterior_epred
    posterior_predict = predictions.posterior_predict
    log_lik = predictions.log_lik
    fitted = tables.fitted
    predict = tables.predict
    residuals = tables.residuals
    marginal_epred = marginal.marginal_epred
    marginal_fitted = marginal.marginal_fitted
    epred_draws = tidy.epred_draws
    linpred_draws = tidy.linpred_draws
    predicted_draws = tidy.predicted_draws

    hypothesis = hypotheses.hypothesis
    conditional_effects = conditional.conditional_effects
    conditional_smooths = smooths.conditional_smooths
    posterior_smooths = smooths.posterior_smooths
    shrinkage = pooling.shrinkage
    powerscale_sensitivity = sensitivity.powerscale_sensitivity

    reloo = loo.reloo
    loo = loo.loo
    loo_pit = pit.loo_pit
    kfold = kfold.kfold
    waic = waic.waic
    bayes_R2 = r_squared.bayes_R2
    loo_R2 = r_squared.loo_R2
    add_criterion = stored_criteria.add_criterion

    plot = chains.plot
    plot_diagnostics = chains.plot_diagnostics
    pp_check = checks.pp_check
    plot_conditional_effects = effect_plots.plot_conditional_effects
    plot_conditional_smooths = smooth_plots.plot_conditional_smooths
    plot_forest = groups.plot_forest
    plot_shrinkage = groups.plot_shrinkage
    plot_hypothesis = contrasts.plot_hypothesis

    update = updating.update
    save = saved_fits.save

    @cached_property
    def idata(self) -> DataTree:
        """The fit as ArviZ's DataTree; `to_arviz` can add the log-likelihood and predictions."""
        return self.to_arviz()

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
