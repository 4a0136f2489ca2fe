"""Validate brms's sampler arguments and convert them to `Settings`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from brmx.calls import validate_integer, validate_names, validate_probability
from brmx.errors import BrmxError
from brmx.latent.samples import Settings

MAX_TREEDEPTH = 20
ALGORITHMS = ("sampling", "meanfield", "fullrank", "laplace")


class SamplerOptions(TypedDict, total=False):
    """The options of `brm` and of every call that refits."""

    sample_prior: str | bool  # "yes" adds prior_* draws; "only" ignores the response
    algorithm: str  # anything but "sampling" is approximate
    chains: int  # 4
    iter: int | None  # per chain, with warm-up; by default 1,000 draws are kept
    warmup: int | None  # half of iter if that is given, and otherwise as much as the model needs
    thin: int
    min_ess: float | None  # sample until every summarised variable has this bulk and tail ESS
    control: Mapping[str, float] | None  # adapt_delta and max_treedepth
    seed: int | None
    cores: (
        int | None
    )  # the maximum thread count, also for predictions and criteria; it never changes the draws
    refresh: int | None  # 0 hides the progress bar
    silent: int  # 2 hides it too
    file: str | os.PathLike[str] | None  # where the fit is saved, and reused from while it satisfies the call
    file_refit: str  # "on_change" by default; "always" refits; "never" raises instead of replacing the file
    # Accepted so that pasted brms calls run. They are ignored.
    init: object
    save_pars: object
    backend: object


def resolve_settings(options: SamplerOptions, base: Settings) -> Settings:
    """Return `base` with the options that are not None applied, and with a random seed if there is none."""
    validate_names(
        "argument",
        options,
        ["formula", "data", "family", "prior", "data2", "knots", *SamplerOptions.__annotations__],
    )
    specified: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    changes: dict[str, Any] = {
        name: validate_integer(name, specified[name])
        for name in ("chains", "thin", "min_ess", "cores")
        if name in specified
    }
    if "iter" in specified or "warmup" in specified:
        # An automatic warm-up counts as half of iter, as in brms.
        base_iter = base.draws + (base.draws if base.warmup is None else base.warmup)
        total = validate_integer("iter", specified.get("iter", base_iter))
        warmup = validate_integer(
            "warmup, which iter includes,", specified.get("warmup", total // 2), 0, total - 1
        )
        changes |= {"warmup": warmup, "draws": total - warmup}
    if "algorithm" in specified:
        validate_names("algorithm", [specified["algorithm"]], ALGORITHMS)
        changes["algorithm"] = specified["algorithm"]
    if "sample_prior" in specified:
        value = specified["sample_prior"]
        if isinstance(value, bool):
            value = "yes" if value else "no"
        validate_names("value of sample_prior", [value], ("no", "yes", "only"))
        changes["sample_prior"] = value
    validate_names(
        "value of file_refit", [specified.get("file_refit", "never")], ("never", "on_change", "always")
    )
    seed = specified.get("seed", base.seed)
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else validate_integer("seed", seed, 0)
    return replace(base, **changes, **_validate_control(specified.get("control", {})), seed=seed)


def _validate_control(control: object) -> dict[str, Any]:
    if not isinstance(control, Mapping):
        raise BrmxError(f"control must be a dict, such as {{'adapt_delta': 0.95}}, not {control!r}.")
    validate_names("entry of control", control, ("adapt_delta", "max_treedepth"))
    return {
        name: validate_probability(name, value)
        if name == "adapt_delta"
        else validate_integer(name, value, 1, MAX_TREEDEPTH)
        for name, value in control.items()
    }


def is_progress_enabled(options: SamplerOptions) -> bool:
    return options.get("refresh") != 0 and options.get("silent") != 2
