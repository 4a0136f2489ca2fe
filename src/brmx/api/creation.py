"""The calls that create a fit: `brm` from a formula and data, and `load` from a file."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack, cast

from brmx.api.fit import Fit
from brmx.calls import public_api
from brmx.families.family import Family
from brmx.fitting.options import SamplerOptions, resolve_settings
from brmx.fitting.runner import fit_model
from brmx.latent.samples import Settings
from brmx.model.construction import FamilyLike
from brmx.model.knots import KnotsLike
from brmx.model.model import Model
from brmx.priors.rows import PriorLike
from brmx.storage.fits import read_fit
from brmx.storage.paths import PathLike


@public_api
def brm(
    formula: str,
    data: Any,
    family: FamilyLike = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    **options: Unpack[SamplerOptions],
) -> Fit:
    """Fit a Bayesian multilevel model.

    Args:
        formula: R's formula, such as "y ~ x + (1 | g)".
        data: A pandas, polars or Arrow table, or a dict of columns.
        family: A name, R's call or a brmx family, or a list for several responses. The default is gaussian.
        prior: R's `prior(...) + prior(...)` as text, or `brmx.prior` rows.
        data2: The matrices that `gr(cov = )` names, as DataFrames.
        knots: By input of `s()` or `t2()`, a cubic spline's knots or the two ends of a cyclic one's period.
        options: The sampler's options.

            - `chains`: The number of chains, by default 4.
            - `iter`: Iterations per chain, including warm-up. By default 1,000 draws per chain are kept.
            - `warmup`: Half of `iter` if that is given, and otherwise as many as the model needs.
            - `thin`: Keep every `thin`-th draw.
            - `seed`: Gives the same draws on any number of cores.
            - `control`: A dict with "adapt_delta" or "max_treedepth".
            - `min_ess`: Sample until every summarised variable has this bulk and tail effective sample size.
            - `cores`: The maximum number of threads, also for the fit's predictions and criteria.
            - `algorithm`: "sampling", or the approximation "meanfield", "fullrank" or "laplace".
            - `sample_prior`: "yes" adds `prior_*` draws, and "only" ignores the response.
            - `file`: A path where the fit is saved, and from which it is reused while it matches the call.
            - `file_refit`: "on_change" by default; "always" refits; "never" raises an error instead.
            - `refresh`, `silent`: `refresh=0` or `silent=2` hides the progress bar.
            - `init`, `save_pars`, `backend`: Accepted for compatibility with brms, and ignored.
    """
    settings = resolve_settings(options, Settings())
    return fit_model(Fit, Model(formula, data, family, prior, data2, knots), settings, options)


@public_api
def load(path: PathLike, families: Family | Iterable[Family] = ()) -> Fit:
    """Read a saved fit.

    Args:
        path: The file. ".nc" is added to a name without a suffix.
        families: The custom families that the fit uses, because a file holds no code.
    """
    return cast(Fit, read_fit(path, [families] if isinstance(families, Family) else families))
