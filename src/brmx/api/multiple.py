"""`brm_multiple`: one model fitted to several data sets, such as imputations, with the draws pooled."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, Literal, Unpack, overload

import jax
import numpy as np
import pandas as pd

from brmx.api.fit import Fit
from brmx.calls import public_api
from brmx.design import as_frame, find_complete_rows
from brmx.errors import BrmxError, format_names, warn
from brmx.fitting.executors import derive_seeded_settings, get_per_dataset_settings, run_tasks
from brmx.fitting.file_policy import load_or_fit
from brmx.fitting.options import SamplerOptions, resolve_settings
from brmx.fitting.runner import get_effective_settings, run_inference
from brmx.latent.samples import Samples, Settings
from brmx.model.construction import FamilyLike
from brmx.model.knots import KnotsLike
from brmx.model.model import Model
from brmx.model.specification import ModelSpecification
from brmx.posterior.convergence import compute_fit_convergence, get_convergence_warnings
from brmx.priors.rows import PriorLike
from brmx.storage.codec import compute_digest
from brmx.stored_types import stored_as


@stored_as("PooledFit", "other_data")
@dataclass(frozen=True, eq=False, repr=False)
class PooledFit(Fit):
    """A fit with the chains of several data sets, as returned by `brm_multiple`."""

    other_data: str = ""  # a digest of the data sets after the first, which are not kept


@overload
def brm_multiple(
    formula: str,
    data: Iterable[Any],
    family: FamilyLike = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    *,
    combine: Literal[True] = True,
    executor: Executor | None = None,
    **options: Unpack[SamplerOptions],
) -> Fit: ...
@overload
def brm_multiple(
    formula: str,
    data: Iterable[Any],
    family: FamilyLike = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    *,
    combine: Literal[False],
    executor: Executor | None = None,
    **options: Unpack[SamplerOptions],
) -> list[Fit]: ...
@overload
def brm_multiple(
    formula: str,
    data: Iterable[Any],
    family: FamilyLike = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    *,
    combine: bool,
    executor: Executor | None = None,
    **options: Unpack[SamplerOptions],
) -> Fit | list[Fit]: ...
@public_api
def brm_multiple(
    formula: str,
    data: Iterable[Any],
    family: FamilyLike = None,
    prior: PriorLike = None,
    data2: Mapping[str, Any] | None = None,
    knots: KnotsLike = None,
    *,
    combine: bool = True,
    executor: Executor | None = None,
    **options: Unpack[SamplerOptions],
) -> Fit | list[Fit]:
    """Fit one model to each of several data sets, such as imputations, and pool the draws.

    The first table sets the levels, centres and default priors, and a combined fit keeps it as its data.

    Args:
        formula: R's formula, such as "y ~ x + (1 | g)".
        data: The tables, one for each fit.
        family: A name, R's call or a brmx family. The default is gaussian.
        prior: R's `prior(...) + prior(...)` as text, or `brmx.prior` rows.
        data2: The matrices that `gr(cov = )` names, as DataFrames.
        knots: The knots of splines, as in `brm`.
        combine: Whether to return one fit with all chains, instead of a list of fits.
        executor: A `concurrent.futures` executor for the fits. By default they run in sequence.
        options: `chains`, `iter`, `warmup`, `thin`, `seed`, `control`, `min_ess`, `cores`, `algorithm`,
            `sample_prior`, `file`, `file_refit`, `refresh`, `silent`, `init`, `save_pars` and `backend`,
            as in `brm`.
    """
    settings = resolve_settings(options, Settings())
    if settings.min_ess and combine:
        raise BrmxError("With min_ess, the chains could differ in length. Pass iter, or combine=False.")
    if options.get("file") is not None and not combine:
        raise BrmxError("A file holds one fit. Leave out combine=False, or save() each fit of the list.")
    is_one_table = (
        hasattr(data, "columns") or isinstance(data, Mapping | str) or not isinstance(data, Iterable)
    )
    tables = [] if is_one_table else list(data)
    if not tables:
        raise BrmxError("brm_multiple() takes a list of tables, one for each fit. For one table, use brm().")
    model = Model(formula, tables[0], family, prior, data2, knots)
    frames = [
        model.data,
        *(_validate_data_set(model, table, number) for number, table in enumerate(tables[1:], 2)),
    ]
    other_data = compute_digest(frames[1:])

    def fit_separately() -> list[Fit]:
        jobs = [(frame, derive_seeded_settings(settings, index)) for index, frame in enumerate(frames)]
        results = run_tasks(partial(_sample_data_set, model.specification), jobs, executor, options, settings)
        return [
            Fit(
                formula,
                model.specification,
                frame,
                samples,
                get_effective_settings(job_settings, samples),
                len(frame),
            )
            for (frame, job_settings), samples in zip(jobs, results, strict=True)
        ]

    def fit_and_pool() -> PooledFit:
        samples = _pool_samples([fit.samples for fit in fit_separately()])
        pooled_settings = replace(settings, chains=settings.chains * len(frames), imputations=len(frames))
        return PooledFit(
            formula,
            model.specification,
            model.data,
            samples,
            pooled_settings,
            len(model.data),
            other_data=other_data,
        )

    if not combine:
        fits = fit_separately()
        _warn_of_nonconvergence(fits)
        return fits
    fit = load_or_fit(PooledFit, model, settings, options, fit_and_pool, other_data)
    _warn_of_nonconvergence(_split_by_data_set(fit))
    return fit


def _warn_of_nonconvergence(fits: Iterable[Fit]) -> None:
    for number, fit in enumerate(fits, 1):
        for message in get_convergence_warnings(fit, compute_fit_convergence(fit)):
            warn(f"In data set {number}: {message}")


def _split_by_data_set(fit: PooledFit) -> Iterator[Fit]:
    """Yield a fit for each data set that has only what convergence diagnostics need."""
    draw_count = fit.ndraws // fit.settings.imputations
    for start in range(0, fit.ndraws, draw_count):
        get_draws = itemgetter((..., slice(start, start + draw_count)))
        values, statistics = jax.tree.map(get_draws, (fit.samples.values, fit.samples.statistics))
        samples = replace(fit.samples, values=values, statistics=statistics)
        yield replace(fit, samples=samples, settings=get_per_dataset_settings(fit.settings))


def _validate_data_set(model: Model, table: Any, number: int) -> pd.DataFrame:
    """Return the complete rows of data set `number`, so that invalid data raise before any sampling."""
    try:
        frame = find_complete_rows(as_frame(table), model.data.columns).copy()
        for term in model.specification.groups:
            if new_levels := term.grouping.encode_rows(frame)[1]:
                raise BrmxError(
                    f"'{term.name}' has levels that the first data set lacks: {format_names(new_levels)}. "
                    "Give all data sets the same levels."
                )
        for latent in model.specification.latents:
            if not np.array_equal(latent.get_level_indices(frame), latent.get_level_indices(model.data)):
                raise BrmxError(
                    "The model has latent variables for single rows, so all data sets need the same rows, "
                    "and no mi()."
                )
        model.specification.build_training_arrays(frame)
    except BrmxError as error:
        raise BrmxError(f"In data set {number}: {error}") from None
    return frame


def _sample_data_set(
    specification: ModelSpecification, job: tuple[pd.DataFrame, Settings], cores: int
) -> Samples:
    frame, settings = job
    with jax.enable_x64(True):
        return run_inference(
            specification, specification.build_training_arrays(frame), settings, cores
        ).samples


def _pool_samples(parts: list[Samples]) -> Samples:
    """Concatenate the draws of the parts, with the statistics that all of them have."""
    names = [name for name in parts[0].statistics if all(name in part.statistics for part in parts)]
    values, effects, statistics, latents, partial_log_density = jax.tree.map(
        lambda *arrays: np.concatenate(arrays, axis=-1),
        *(
            (
                part.values,
                part.effects,
                {name: part.statistics[name] for name in names},
                part.latents,
                part.partial_log_density,
            )
            for part in parts
        ),
    )
    max_thinned_part = max(parts, key=lambda part: part.transitions_per_draw)
    return Samples(
        values,
        effects,
        statistics,
        max(part.warmup for part in parts),
        latents,
        partial_log_density,
        max_thinned_part.transitions_per_draw,
        max_thinned_part.successive_energies,
        sum(part.discarded_divergences for part in parts),
    )
