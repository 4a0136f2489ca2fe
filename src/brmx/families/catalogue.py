"""The built-in families whose response is a single number."""

from brmx.families.bounded import Beta, von_mises
from brmx.families.continuous import asym_laplace, exgaussian, gaussian, skew_normal, student
from brmx.families.counts import bernoulli, beta_binomial, binomial, geometric, negbinomial, poisson
from brmx.families.inflated import (
    hurdle_gamma,
    hurdle_lognormal,
    hurdle_negbinomial,
    hurdle_poisson,
    zero_inflated_beta,
    zero_inflated_beta_binomial,
    zero_inflated_binomial,
    zero_inflated_negbinomial,
    zero_inflated_poisson,
    zero_one_inflated_beta,
)
from brmx.families.positive import (
    Gamma,
    exponential,
    frechet,
    inverse_gaussian,
    lognormal,
    shifted_lognormal,
    weibull,
)

__all__ = [
    "Beta",
    "Gamma",
    "asym_laplace",
    "bernoulli",
    "beta_binomial",
    "binomial",
    "exgaussian",
    "exponential",
    "frechet",
    "gaussian",
    "geometric",
    "hurdle_gamma",
    "hurdle_lognormal",
    "hurdle_negbinomial",
    "hurdle_poisson",
    "inverse_gaussian",
    "lognormal",
    "negbinomial",
    "poisson",
    "shifted_lognormal",
    "skew_normal",
    "student",
    "von_mises",
    "weibull",
    "zero_inflated_beta",
    "zero_inflated_beta_binomial",
    "zero_inflated_binomial",
    "zero_inflated_negbinomial",
    "zero_inflated_poisson",
    "zero_one_inflated_beta",
]
