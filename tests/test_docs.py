"""The manual builds, and its code runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
CODE = {
    page.name: code
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if (code := "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)))
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::brmx.BrmxWarning")
@pytest.mark.parametrize("page", CODE)
def test_page_code_runs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    namespace = {}
    exec(compile(CODE[page], page, "exec"), namespace)
    pyplot.close("all")
    assert "brmx" in namespace


@pytest.mark.slow
def test_manual_builds_without_warnings(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    assert "Fit a Bayesian multilevel model" in (tmp_path / "reference" / "index.html").read_text("utf-8")
