"""Compute the default priors and initial values of a family's parameters from the response."""

from dataclasses import dataclass, replace

import numpy as np

from brmx.errors import BrmxError
from brmx.families.dpars import SCALED_PRIOR, Dpar
from brmx.families.family import Family
from brmx.families.links import LINKS
from brmx.priors.defaults import ResponseScale, compute_mad
from brmx.terms.auxiliary import Auxiliary
from brmx.terms.base import LinearPredictor

SHIFT_SCALE_FACTOR = 0.1  # a larger step of `ndt` would exceed the smallest response, where the density is 0


@dataclass(frozen=True)
class ResponseDefaults:
    """Builds the parameters of one response's family, with defaults on the scale of that response."""

    family: Family
    data: dict[str, np.ndarray]  # from `ResponseModel.compute_reference_data`
    resp: str

    @property
    def numeric_response(self) -> np.ndarray | None:
        """The response on the scale that the family's parameters describe, or None if it is not numeric."""
        y = self.data["y"]
        if self.family.support.kind != "number":
            return None
        return np.log(np.where(y == 0, 0.1, y)) if self.family.is_log_scale else y

    @property
    def _max_shift(self) -> float:
        """The largest shift, such as `ndt`, at which every response is possible."""
        bound = float(self.data.get("y_max", self.data["y"]).min())
        return bound if np.isfinite(bound) else float(self.data["y"].min())

    def build_auxiliary(self, dpar: Dpar, fixed: float | None) -> Auxiliary:
        """Return the term of a parameter that has no formula."""
        upper = self._max_shift if dpar.is_below_response else dpar.upper
        if fixed is not None and not dpar.lower <= fixed <= upper:
            raise BrmxError(f"{dpar.name} = {fixed:g} is outside its range, {dpar.lower:g} to {upper:g}.")
        prior = self._format_prior(dpar.prior, self._compute_centred_scale("identity"))
        return Auxiliary(
            dpar.name, prior, dpar.lower, upper, self._estimate_initial_value(dpar)[0], fixed, self.resp
        )

    def build_predictor(self, dpar: Dpar, mean_offset: float) -> LinearPredictor:
        """Return the linear predictor of a parameter that has a formula."""
        if dpar.name in self.family.locations:
            intercept_prior = self._format_prior(
                dpar.intercept_prior,
                ResponseScale.from_response(self.numeric_response, dpar.link, mean_offset),
            )
        else:
            template = dpar.prior if dpar.link == "identity" else dpar.intercept_prior
            intercept_prior = self._format_prior(template, self._compute_centred_scale(dpar.link))

        link = LINKS[dpar.link]
        typical, step = self._estimate_initial_value(dpar)
        with np.errstate(all="ignore"):
            location, shifted = link.forward(np.array([typical, typical + step]))
        is_unitless = link.log is not None or not 0 < abs(shifted - location) < np.inf
        scale = 1.0 if is_unitless else float(abs(shifted - location))
        if dpar.is_below_response:
            scale *= SHIFT_SCALE_FACTOR
        location = (float(location) if np.isfinite(location) else 0.0) - mean_offset
        return LinearPredictor(dpar.name, intercept_prior, self._sd_prior, location, scale, self.resp)

    def build_nlpar_predictor(self, name: str) -> LinearPredictor:
        """Zero is a poor initial value for a parameter that may be a factor or a divisor."""
        return LinearPredictor(name, "", self._sd_prior, 0.5, 1.0, self.resp, is_nlpar=True)

    @property
    def _sd_prior(self) -> str:
        return self._format_prior(SCALED_PRIOR, self._compute_centred_scale(self.family.dpars[0].link))

    def _compute_centred_scale(self, link: str) -> ResponseScale:
        return replace(ResponseScale.from_response(self.numeric_response, link), location=0.0)

    def _format_prior(self, template: str, scale: ResponseScale) -> str:
        return scale.format_template(template.replace("{upper}", repr(self._max_shift)))

    def _estimate_initial_value(self, dpar: Dpar) -> tuple[float, float]:
        """Return a typical value of the parameter on its natural scale, and a plausible deviation from it."""
        family, y = self.family, self.numeric_response
        if dpar.name in family.locations:
            return self._estimate_location(dpar)
        if dpar.is_below_response:
            typical = min(self._max_shift, float(self.data["y"].min())) / 2
        elif dpar.initial_value is not None:
            typical = dpar.initial_value
        else:
            typical = 1.0 if y is None else _estimate_scale(y) / len(family.locations)
        return typical, abs(typical) / 2

    def _estimate_location(self, dpar: Dpar) -> tuple[float, float]:
        family, y = self.family, self.numeric_response
        if y is None:
            typical = float(self.data["y"].mean()) if family.support.kind == "binary" else 0.5
            return typical, 0.25
        y = y / np.maximum(self.data.get("trials", 1.0), 1.0) / self.data.get("rate", 1.0)
        # Each component of a mixture starts in a different quantile range of the response.
        partitions = np.array_split(np.sort(y), min(len(family.locations), len(y)))
        y = partitions[family.locations.index(dpar.name) % len(y)]
        is_skewed = family.support.discrete or dpar.lower > -np.inf
        centre = y.mean() if is_skewed else np.median(y)
        margin = 0.5 / len(y) if family.support.discrete else 0.0  # all counts can be at a bound
        return float(np.clip(centre, dpar.lower + margin, dpar.upper - margin)), _estimate_scale(y)


def _estimate_scale(y: np.ndarray) -> float:
    return float(compute_mad(y) or y.std() or np.abs(y).max() or 1.0)
