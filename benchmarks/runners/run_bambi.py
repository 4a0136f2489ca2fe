"""Fit the job given as JSON with Bambi, using the sampler that the first argument names."""

import json
import os
import resource
import sys
import time

os.environ["JAX_NUM_CPU_DEVICES"] = "4"  # so that NumPyro's chains run in parallel

import arviz
import bambi
import pandas as pd

sampler, job = sys.argv[1], json.loads(sys.argv[2])
data = pd.read_csv(job["data"])


def fit_model(data: pd.DataFrame, seed: int):
    family = job["bambi_family"] or job["family"]
    model = bambi.Model(
        job["bambi"] or job["formula"], data, family=family, link="log" if family == "gamma" else None
    )
    return model.fit(
        draws=1000,
        chains=4,
        cores=os.cpu_count(),
        inference_method=sampler,
        random_seed=seed,
        progressbar=False,
    )


draws = fit_model(data, 1)
result = {"finished": time.time(), "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}
if job["refit"]:
    started = time.perf_counter()
    fit_model(data.sample(len(data) - 1, random_state=1), 2)
    result["refit"] = time.perf_counter() - started

names = [name for name in draws.posterior.data_vars if "|" not in name or name.endswith("_sigma")]
for method, options in (("bulk", {}), ("tail", {"prob": (0.05, 0.95)})):
    ess = arviz.ess(draws, var_names=names, method=method, **options)
    result[f"{method}_ess"] = int(min(float(ess[name].min()) for name in names))
print(json.dumps(result | {"divergences": int(draws.sample_stats["diverging"].sum())}))
