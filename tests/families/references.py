"""One set of parameter values per family, with an independent implementation of that distribution."""

from math import gamma, pi, sqrt

import numpy as np
from scipy import stats
from scipy.special import expit, softmax


def add_point_masses(base, atoms):
    """Return the log-density of `base` mixed with `atoms`, which maps points to their probabilities."""
    base_weight = 1 - sum(atoms.values())
    is_discrete = hasattr(base, "pmf")

    def log_density(y):
        at_atom = sum(mass * (y == point) for point, mass in atoms.items())
        return np.log(
            at_atom + base_weight * (base.pmf(y) if is_discrete else np.where(at_atom, 0, base.pdf(y)))
        )

    return log_density


def make_hurdle_log_density(base, hu):
    return lambda y: np.log(np.where(y == 0, hu, (1 - hu) * base.pmf(y) / base.sf(0)))


def make_skew_normal(mu, sigma, alpha):
    shift = alpha / sqrt(1 + alpha**2) * sqrt(2 / pi)
    scale = sigma / sqrt(1 - shift**2)
    return stats.skewnorm(alpha, mu - scale * shift, scale)


BASIC_REFERENCES = {
    "gaussian": ({"mu": 1, "sigma": 2}, stats.norm(1, 2)),
    "student": ({"mu": 1, "sigma": 2, "nu": 5}, stats.t(5, 1, 2)),
    "skew_normal": ({"mu": 1, "sigma": 2, "alpha": 3}, make_skew_normal(1, 2, 3)),
    "exgaussian": ({"mu": 1, "sigma": 0.8, "beta": 2}, stats.exponnorm(2.5, -1, 0.8)),
    "asym_laplace": ({"mu": 1, "sigma": 0.8, "quantile": 0.2}, stats.laplace_asymmetric(0.5, 1, 2)),
    "lognormal": ({"mu": 1, "sigma": 0.5}, stats.lognorm(0.5, 0, np.e)),
    "shifted_lognormal": ({"mu": 0, "sigma": 0.7, "ndt": 0.4}, stats.lognorm(0.7, 0.4)),
    "Gamma": ({"mu": 3, "shape": 2}, stats.gamma(2, 0, 1.5)),
    "exponential": ({"mu": 3}, stats.expon(0, 3)),
    "weibull": ({"mu": 3, "shape": 1.6}, stats.weibull_min(1.6, 0, 3 / gamma(1 + 1 / 1.6))),
    "frechet": ({"mu": 3, "nu": 5}, stats.invweibull(5, 0, 3 / gamma(1 - 1 / 5))),
    "inverse.gaussian": ({"mu": 2, "shape": 5}, stats.invgauss(0.4, 0, 5)),
    "Beta": ({"mu": 0.3, "phi": 10}, stats.beta(3, 7)),
    "binomial": ({"mu": 0.3, "trials": 12}, stats.binom(12, 0.3)),
    "beta_binomial": ({"mu": 0.3, "phi": 10, "trials": 12}, stats.betabinom(12, 3, 7)),
    "poisson": ({"mu": 3}, stats.poisson(3)),
    "negbinomial": ({"mu": 3, "shape": 2}, stats.nbinom(2, 0.4)),
    "geometric": ({"mu": 3}, stats.nbinom(1, 0.25)),
}


def make_inflated_reference(base, weight_name):
    values, reference = BASIC_REFERENCES[base]
    return values | {weight_name: 0.25}, add_point_masses(reference, {0: 0.25})


SCALAR_REFERENCES = BASIC_REFERENCES | {
    "von_mises": ({"mu": 1, "kappa": 2}, stats.vonmises(2, 1)),
    "bernoulli": ({"mu": 0.3}, stats.bernoulli(0.3)),
    "zero_inflated_poisson": make_inflated_reference("poisson", "zi"),
    "zero_inflated_negbinomial": make_inflated_reference("negbinomial", "zi"),
    "zero_inflated_binomial": make_inflated_reference("binomial", "zi"),
    "zero_inflated_beta_binomial": make_inflated_reference("beta_binomial", "zi"),
    "zero_inflated_beta": make_inflated_reference("Beta", "zi"),
    "zero_one_inflated_beta": (
        BASIC_REFERENCES["Beta"][0] | {"zoi": 0.25, "coi": 0.2},
        add_point_masses(BASIC_REFERENCES["Beta"][1], {0: 0.2, 1: 0.05}),
    ),
    "hurdle_gamma": make_inflated_reference("Gamma", "hu"),
    "hurdle_lognormal": make_inflated_reference("lognormal", "hu"),
    **{
        f"hurdle_{base}": (
            BASIC_REFERENCES[base][0] | {"hu": 0.25},
            make_hurdle_log_density(BASIC_REFERENCES[base][1], 0.25),
        )
        for base in ("poisson", "negbinomial")
    },
}


def compute_ordinal_probabilities(family, cdf, cutpoints):
    """Apply the definition of `family`. The last axis of `cutpoints` indexes the thresholds."""
    ones = np.ones((*cutpoints.shape[:-1], 1))
    if family == "cumulative":
        return np.diff(cdf(cutpoints), prepend=0, append=1)
    if family == "acat":
        weights = np.concatenate([ones, np.cumprod(cdf(-cutpoints) / (1 - cdf(-cutpoints)), -1)], -1)
        return weights / weights.sum(-1, keepdims=True)
    stop = cdf(cutpoints) if family == "sratio" else 1 - cdf(-cutpoints)
    return np.concatenate([stop, ones], -1) * np.concatenate([ones, np.cumprod(1 - stop, -1)], -1)


def make_categorical(probabilities, first_code=1):
    return stats.rv_discrete(values=(first_code + np.arange(len(probabilities)), probabilities))


def make_point_priors(class_, key, **values):
    """Return priors that fix the parameters at `values`."""
    return " + ".join(
        f"prior(normal({value}, 1e-9), class = {class_}, {key} = '{name.strip('_')}')"
        for name, value in values.items()
    )


THRESHOLDS = np.array([-1.0, 0.2, 1.5])
THRESHOLD_PRIORS = make_point_priors("Intercept", "coef", _1=-1.0, _2=0.2, _3=1.5)
CATEGORY_PROBABILITIES = softmax([0, 0.5, -0.7])
CATEGORY_PRIORS = make_point_priors("Intercept", "dpar", mu2=0.5, mu3=-0.7)

# Families whose parameters depend on the model: priors that fix them, and the resulting distribution.
STRUCTURED_REFERENCES = {
    **{
        name: (THRESHOLD_PRIORS, make_categorical(compute_ordinal_probabilities(name, expit, THRESHOLDS)))
        for name in ("cumulative", "sratio", "cratio", "acat")
    },
    "hurdle_cumulative": (
        f"{THRESHOLD_PRIORS} + prior(normal(0.25, 1e-9), class = hu)",
        make_categorical(
            np.append(0.25, 0.75 * compute_ordinal_probabilities("cumulative", expit, THRESHOLDS)), 0
        ),
    ),
    "categorical": (CATEGORY_PRIORS, make_categorical(CATEGORY_PROBABILITIES)),
    "multinomial": (
        make_point_priors("Intercept", "dpar", mub=0.5, muc=-0.7),
        stats.multinomial(12, CATEGORY_PROBABILITIES),
    ),
    "dirichlet": (
        make_point_priors("Intercept", "dpar", mub=0.5, muc=-0.7) + " + prior(normal(10, 1e-9), class = phi)",
        stats.dirichlet(10 * CATEGORY_PROBABILITIES),
    ),
    "mixture(gaussian, gaussian)": (
        make_point_priors("Intercept", "dpar", mu1=0, mu2=5)
        + " + prior(normal(1, 1e-9), class = sigma1) + prior(normal(0.5, 1e-9), class = sigma2)"
        + " + prior(dirichlet(c(3e16, 7e16)), class = theta)",
        stats.Mixture([stats.Normal(mu=0, sigma=1), stats.Normal(mu=5, sigma=0.5)], weights=[0.3, 0.7]),
    ),
}
