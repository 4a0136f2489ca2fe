"""rstanarm's calls, translated into brmx's formulas and priors."""

from brmx.rstanarm import updating  # registers `update` for StanReg
from brmx.rstanarm.calls import stan_glm, stan_glm_nb, stan_glmer, stan_glmer_nb, stan_lmer
from brmx.rstanarm.fit import StanReg

__all__ = ["StanReg", "stan_glm", "stan_glm_nb", "stan_glmer", "stan_glmer_nb", "stan_lmer"]
