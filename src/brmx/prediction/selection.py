"""Select the rows, draws and group effects of a prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from brmx.calls import validate_integer, validate_names
from brmx.design import as_frame
from brmx.posterior.container import Posterior
from brmx.prediction.autocorrelation import add_autocorrelation, remove_series_indices
from brmx.prediction.group_effects import build_group_effects
from brmx.prediction.pointwise import PredictionInputs
from brmx.terms.capabilities import DrawsNewRows


class PredictionOptions(TypedDict, total=False):
    """The options of every prediction."""

    re_formula: str | None  # None: all group terms; "NA": none; "~ (1 | g)": those listed
    allow_new_levels: bool
    sample_new_levels: str
    ndraws: int | None  # a random subset
    draw_ids: Sequence[int] | np.ndarray | None  # counting from 1, as `.draw` does
    seed: int | None
    incl_autocor: bool  # False omits the conditioning on other rows of a series


def build_prediction_inputs(
    fit: Posterior, newdata: Any, options: PredictionOptions, observed: bool = False
) -> PredictionInputs:
    """Build the arrays of `newdata`, or of the training data, with the response if `observed`."""
    validate_names("prediction argument", options, ["newdata", *PredictionOptions.__annotations__])
    user_seed = options.get("seed")
    seed = np.random.SeedSequence(None if user_seed is None else validate_integer("seed", user_seed, 0))
    rng = np.random.default_rng(seed.spawn(1)[0])

    specification, frame = (
        fit.specification,
        fit.get_training_data() if newdata is None else as_frame(newdata),
    )
    draws = select_draw_indices(fit.ndraws, options, rng)
    values = {name: array[..., draws] for name, array in fit.samples.values.items()}
    draw_indices = np.arange(fit.ndraws)[draws]
    factors, effects = build_group_effects(
        fit, frame, draws, options, int(seed.generate_state(1, np.uint64)[0])
    )
    for latent in specification.latents:
        if newdata is None:
            index = latent.get_level_indices(frame)
            effects.append(fit.get_latent_draws(latent)[..., draws])
        else:
            index = latent.get_new_level_indices(frame)
            effects.append(latent.draw_levels(values, index.max(initial=0) + 1, len(draw_indices), rng))
        factors.append(specification.build_latent_design(latent, index))
    rows = specification.build_arrays(
        frame, factors, specification.build_response_data(frame, observed), newdata is None
    )
    for term in specification.terms:
        if newdata is not None and isinstance(term, DrawsNewRows):
            rows = replace(rows, drawn=rows.drawn | term.draw_new_rows(frame, values, rng))
    coefficients = np.concatenate(
        [np.empty((0, len(draw_indices))), *specification.compute_coefficient_blocks(values)]
    )
    inputs = PredictionInputs(
        frame, rows, values, coefficients, tuple(effects), seed, draw_indices, fit.settings.cores
    )
    inputs = remove_series_indices(specification, inputs)
    if not options.get("incl_autocor", True):
        return inputs
    return add_autocorrelation(
        fit,
        inputs,
        lambda: build_prediction_inputs(
            fit, None, options | {"draw_ids": (draw_indices + 1).tolist(), "incl_autocor": False}
        ),
    )


def select_draw_indices(
    draw_count: int, options: PredictionOptions, rng: np.random.Generator
) -> slice | np.ndarray:
    """Return the zero-based indices that `draw_ids` or `ndraws` selects, or a slice of all draws."""
    if (ids := options.get("draw_ids")) is not None:
        numbers = [
            validate_integer("Each of draw_ids", draw_id, 1, draw_count)
            for draw_id in np.ravel(ids).tolist() or [None]
        ]
        return np.array(numbers) - 1
    if (count := options.get("ndraws")) is not None:
        return np.sort(
            rng.choice(draw_count, validate_integer("ndraws", count, 1, draw_count), replace=False)
        )
    return slice(None)
