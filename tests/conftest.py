import os
import tempfile

import numpyro  # noqa: F401  (before any test imports ArviZ; see brmx.posterior.from_arviz)

# Tests share compiled programs with one another, but not with the user's cache.
os.environ.setdefault("BRMX_CACHE_DIR", tempfile.mkdtemp(prefix="brmx-tests-"))
os.environ.setdefault("MPLBACKEND", "Agg")
