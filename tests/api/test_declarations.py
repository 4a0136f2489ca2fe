"""What editors, type checkers and `help` can see of the public API."""

import inspect
import os
import pydoc
import re
import subprocess
import sys
import tomllib
from annotationlib import Format
from pathlib import Path

import pytest

import brmx
import brmx.testing
from brmx.fitting.options import SamplerOptions

ROOT = Path(__file__).parents[2]
EXPORTS = {name: getattr(brmx, name) for name in brmx.__all__}
CALLABLES = {name: value for name, value in EXPORTS.items() if inspect.isfunction(value)}
CALLABLES["check_family"] = brmx.testing.check_family
for cls in (brmx.Model, brmx.StanReg):
    for name, value in vars(cls).items():
        if inspect.isfunction(value) and not name.startswith("_"):
            CALLABLES[f"{cls.__name__}.{name}"] = value

USER_SCRIPT = """
from typing import assert_type

import numpy as np
import pandas as pd

import brmx

data = {"y": [1.0, 2.0], "x": [0.0, 1.0]}
fit = brmx.brm("y ~ x", data, brmx.student, chains=2, control={"adapt_delta": 0.9})
assert_type(fit, brmx.Fit)
assert_type(fit.predict(data, allow_new_levels=True, resp="y"), pd.DataFrame)
assert_type(fit.fitted(summary=False, nlpar="a"), np.ndarray)
assert_type(brmx.posterior_epred(fit, ndraws=10), np.ndarray)
assert_type(fit.update(". ~ 1", seed=1), brmx.Fit)
assert_type(brmx.update(fit=fit, newdata=data), brmx.Fit)
assert_type(brmx.stan_lmer("y ~ (1 | x)", data).update(prior_PD=True), brmx.StanReg)
assert_type(brmx.brm_multiple("y ~ x", [data], combine=False), list[brmx.Fit])
assert_type(fit.nobs(), int)
assert_type(brmx.__version__, str)
fit.loo(resp="y")
"""
MISSPELLINGS = {"chains=": "chain=", "allow_new_levels=": "allow_new_level=", "loo(resp=": "loo(res="}

# Stand-ins for the two libraries in the script's types. Their real stubs take mypy minutes.
STUB = "from typing import Any\nclass {}: ...\ndef __getattr__(name: str) -> Any: ...\n"


def get_cited_docstrings(text):
    """Return the docstrings of the public functions that `text` names, which may list shared options."""
    return "".join(
        inspect.getdoc(CALLABLES[name]) for name in re.findall(r"`(\w+)`", text) if name in CALLABLES
    )


def test_all_lists_every_public_name():
    public_names = {
        name for name, value in vars(brmx).items() if not name.startswith("_") and not inspect.ismodule(value)
    }
    assert sorted(brmx.__all__) == sorted(public_names)


def test_version_matches_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert brmx.__version__ == project["version"]


def test_package_is_marked_as_typed():
    assert Path(brmx.__file__).with_name("py.typed").is_file()


def test_help_lists_every_sampler_option():
    text = pydoc.plain(pydoc.render_doc(brmx.brm))
    assert [name for name in SamplerOptions.__annotations__ if f"`{name}`" not in text] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_public_function_is_annotated_and_documented(name):
    function = CALLABLES[name]
    signature = inspect.signature(function, annotation_format=Format.STRING)
    assert signature.return_annotation not in ("Any", signature.empty)

    docstring = inspect.getdoc(function)
    assert docstring
    arguments_section = re.split(r"\n(?=\S)", docstring.partition("\nArgs:\n")[2])[0]
    described = re.findall(r"^ {4}\*{0,2}(\w+): \S", arguments_section, re.MULTILINE)
    assert sorted(described) == sorted(signature.parameters.keys() - {"self"})

    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            assert parameter.annotation != "Any"
            if match := re.fullmatch(r"Unpack\[(\w+)]", parameter.annotation):
                options = inspect.unwrap(function).__globals__[match[1]].__annotations__
                text = docstring + get_cited_docstrings(arguments_section.partition(f"{parameter.name}: ")[2])
                assert [option for option in options if not re.search(rf"\b{option}\b", text)] == []


@pytest.mark.slow
def test_mypy_accepts_a_user_script_and_rejects_misspelt_keywords(tmp_path):
    misspelt_script = USER_SCRIPT
    for correct, misspelt in MISSPELLINGS.items():
        misspelt_script = misspelt_script.replace(correct, misspelt)
    (tmp_path / "correct.py").write_text(USER_SCRIPT)
    (tmp_path / "misspelt.py").write_text(misspelt_script)
    (tmp_path / "numpy.pyi").write_text(STUB.format("ndarray"))
    (tmp_path / "pandas.pyi").write_text(STUB.format("DataFrame"))

    flags = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, f"--cache-dir={os.devnull}", "correct.py", "misspelt.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(ROOT / "src"), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    actual = set(re.findall(r"^(\S+):(\d+): error", result.stdout, re.MULTILINE))
    expected = {
        ("misspelt.py", str(number))
        for number, line in enumerate(USER_SCRIPT.splitlines(), 1)
        if any(correct in line for correct in MISSPELLINGS)
    }
    assert len(expected) == len(MISSPELLINGS)
    assert actual == expected, result.stdout + result.stderr
