"""The progress bar, for terminals and notebooks."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from brmx.inference.mcmc.warmup import USUAL_LENGTH
from brmx.latent.samples import Settings


@contextmanager
def show_progress_bar(settings: Settings, is_enabled: bool) -> Iterator[Callable[[int], None]]:
    """Yield a thread-safe callback that advances the bar by a number of iterations."""
    if not (is_enabled and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda _: None
        return
    from tqdm import tqdm

    total = settings.chains * (
        settings.draws + (USUAL_LENGTH if settings.warmup is None else settings.warmup)
    )
    lock = threading.Lock()
    with tqdm(total=total, desc="Compiling", unit=" draws", leave=False) as bar:

        def advance(count: int) -> None:
            with lock:
                bar.set_description("Sampling", refresh=False)
                bar.total = max(bar.total, bar.n + count)  # an automatic warm-up can exceed its usual length
                bar.update(count)

        yield advance
