"""Time brmx and other packages, each as a whole process with its default settings.

    python benchmarks/race.py small large --data DIRECTORY --bambi PYTHON --r RSCRIPT

Times run from the launch of a process to the end of its fit: 4 chains of 1,000 kept draws.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
import workloads

RUNNERS = Path(__file__).parent / "runners"


def get_commands(arguments: argparse.Namespace) -> dict[str, list[str]]:
    tools = {"brmx": [sys.executable, str(RUNNERS / "run_brmx.py")]}
    if arguments.bambi:
        tools |= {
            f"bambi-{sampler}": [arguments.bambi, str(RUNNERS / "run_bambi.py"), sampler]
            for sampler in ("nutpie", "numpyro")
        }
    if arguments.r:
        tools |= {
            name: [*shlex.split(arguments.r), str(RUNNERS / "run.R"), name] for name in ("brms", "rstanarm")
        }
    return {name: command for name, command in tools.items() if name in (arguments.tools or tools)}


def run_job(command: list[str], job: dict, cache: Path, timeout: float) -> dict:
    """Run one runner and return its result. It prints a line of JSON, whose `finished` is a Unix time."""
    caches = {
        "BRMX_CACHE_DIR": cache / "brmx",
        "NUMBA_CACHE_DIR": cache / "numba",
        "PYTENSOR_FLAGS": f"base_compiledir={cache}",
    }
    started = time.time()
    with subprocess.Popen(
        [*command, json.dumps(job)],
        env=os.environ | caches,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            return {"note": f"timed out after {timeout:g} s"}
        finally:
            with suppress(ProcessLookupError):  # Stan's chains would outlive their parent
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        return {"note": errors.strip().rpartition("\n")[2][:80]}
    result = json.loads(output.strip().rpartition("\n")[2])
    return {"seconds": result.pop("finished") - started, **result}


def compute_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Return brmx's time and ESS per second, each divided by the best value among the other packages."""
    table = table.assign(rate=table.bulk_ess / table.seconds).set_index(["model", "cache"])
    brmx_results, peers = table[table.tool == "brmx"], table[table.tool != "brmx"].groupby(["model", "cache"])
    result = pd.DataFrame(
        {"time": brmx_results.seconds / peers.seconds.min(), "ess_rate": brmx_results.rate / peers.rate.max()}
    )
    return result.assign(refit=brmx_results.refit / peers.refit.min()) if "refit" in table else result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", help="models or sets of them, as in workloads.py")
    parser.add_argument("--data", type=Path, default=Path(), help="the directory of CSV files")
    parser.add_argument("--bambi", help="a Python that has Bambi, nutpie and NumPyro")
    parser.add_argument("--r", help="an Rscript command that has brms, cmdstanr and rstanarm")
    parser.add_argument("--tools", nargs="+", help="run only these tools")
    parser.add_argument("--warm", action="store_true", help="also time a second process, and a refit in it")
    parser.add_argument("--calls", nargs="+", default=[], help="also time these calls on brmx's fit")
    parser.add_argument(
        "--timeout", "--limit", type=float, default=600, help="the timeout of one process, in seconds"
    )
    arguments = parser.parse_args()

    sets = workloads.create_workload_sets(arguments.data)
    single_workloads = {name: {name: workload} for group in sets.values() for name, workload in group.items()}
    selections = single_workloads | sets
    selected = [item for name in arguments.names for item in selections[name].items()]
    cache_states = ("empty", "warm") if arguments.warm else ("empty",)
    results = []
    for name, workload in selected:
        with tempfile.TemporaryDirectory() as directory:
            data_path = Path(directory, "data.csv")
            workload.load_data(arguments.data).to_csv(data_path, index=False)
            job = asdict(replace(workload, data=str(data_path))) | {"calls": arguments.calls}
            for tool, command in get_commands(arguments).items():
                for cache_state in cache_states:
                    job["refit"] = cache_state == "warm"
                    result = run_job(command, job, Path(directory, tool), arguments.timeout)
                    results.append({"model": name, "cache": cache_state, "tool": tool, **result})
                    print(json.dumps(results[-1]), file=sys.stderr, flush=True)
    table = pd.DataFrame(results)
    print(table.round(2).to_string(index=False, na_rep=""))
    if table.tool.nunique() > 1:
        print(compute_ratios(table).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
