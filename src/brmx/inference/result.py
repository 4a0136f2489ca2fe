"""What a run of inference returns."""

from collections.abc import Callable
from typing import NamedTuple

from brmx.inference.bridge import Estimate
from brmx.latent.samples import Samples


class InferenceResult(NamedTuple):
    """The draws and, after MCMC, a function that samples on to estimate the log normalising constant."""

    samples: Samples
    estimate_log_normalizer: Callable[[], Estimate] | None = None
