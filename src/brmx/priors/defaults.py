"""The location and scale that brms's default priors take from the response."""

from dataclasses import dataclass

import numpy as np

from brmx.families.links import LINKS
from brmx.formula import Literal

MIN_SCALE = 2.5
SCALED_LINKS = {"identity", "log", "inverse", "sqrt", "1/mu^2"}
UNDEFINED_AT_ZERO = {"log", "inverse", "1/mu^2"}
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class ResponseScale:
    """The median and the median absolute deviation of a response, on the scale of a link."""

    location: float = 0.0
    scale: float = MIN_SCALE

    @classmethod
    def from_response(cls, response: np.ndarray | None, link: str, offset: float = 0.0) -> ResponseScale:
        """Compute both from `response`, which has shape (rows,), or is None if it is not numeric."""
        if response is None or link not in SCALED_LINKS:
            return cls()
        if link in UNDEFINED_AT_ZERO:
            response = np.where(response == 0, 0.1, response)
        with np.errstate(all="ignore"):
            linked = LINKS[link].forward(response)
            median, mad = float(np.median(linked)), float(compute_mad(linked))
        return cls(
            (round(median, 1) if np.isfinite(median) else 0.0) - offset,
            max(MIN_SCALE, round(mad, 1)) if np.isfinite(mad) else MIN_SCALE,
        )

    def format_template(self, template: str) -> str:
        """Substitute `{location}` and `{scale}` in the text of a prior. Adding 0.0 turns -0.0 into 0.0."""
        return template.format(location=Literal(self.location + 0.0), scale=Literal(self.scale))


def compute_mad(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Return the median absolute deviation along `axis`, scaled to estimate a normal standard deviation."""
    return MAD_TO_SD * np.median(np.abs(values - np.median(values, axis, keepdims=True)), axis)
