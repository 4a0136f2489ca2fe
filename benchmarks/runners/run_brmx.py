"""Fit the job given as JSON with brmx."""

import json
import resource
import sys
import time

import pandas as pd

import brmx

job = json.loads(sys.argv[1])
data = pd.read_csv(job["data"])
data2 = None
if "cov = A" in job["formula"]:
    levels = data.g.unique()
    data2 = {"A": pd.DataFrame(0.5 ** abs(levels - levels[:, None]), levels, levels)}
fit = brmx.brm(job["formula"], data, job["family"], job["prior"], data2, seed=1)
result = {"finished": time.time()}

if job["refit"]:
    started = time.perf_counter()
    brmx.brm(job["formula"], data.sample(len(data) - 1, random_state=1), job["family"], job["prior"], seed=2)
    result["refit"] = time.perf_counter() - started
for name in job["calls"]:
    started = time.perf_counter()
    repr(getattr(fit, name)())
    result[name] = time.perf_counter() - started
result["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024

from arviz_stats.base import array_stats  # noqa: E402  (an independent implementation, whose import is not timed)

draws = [
    entry.value.reshape(4, -1)
    for entry in fit.summary_variables
    if entry.class_ != "Intercept" and entry.value.std() > 0
]
result |= {
    "bulk_ess": min(int(array_stats.ess(chains, method="bulk")) for chains in draws),
    "tail_ess": min(int(array_stats.ess(chains, method="tail", prob=(0.05, 0.95))) for chains in draws),
    "divergences": int(fit.samples.statistics["diverging"].sum()),
    "first_run_divergences": fit.samples.discarded_divergences,
}
print(json.dumps(result))
