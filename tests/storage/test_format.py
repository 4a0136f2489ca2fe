"""Files of earlier formats still open, and a corrupt file either loads or raises a BrmxError."""

import shutil
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
from saved_fits import CARS, FORMAT_1_DIRECTORY, LOGISTIC, compute_results

import brmx
from brmx.storage import netcdf

FIXTURE = FORMAT_1_DIRECTORY / "student.nc"


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(FORMAT_1_DIRECTORY.glob("*.nc")), ids=lambda path: path.stem)
def test_format_1_gives_the_recorded_results_also_after_saving_again(path, tmp_path):
    fit = brmx.load(path, LOGISTIC)
    for actual in map(compute_results, (fit, brmx.load(fit.save(tmp_path / "copy"), LOGISTIC))):
        with np.load(path.with_suffix(".npz")) as recorded:
            assert set(actual) == set(recorded)
            for name, expected in recorded.items():
                if expected.dtype.kind == "f":
                    np.testing.assert_allclose(actual[name], expected, rtol=1e-9, err_msg=name)
                else:
                    np.testing.assert_array_equal(actual[name], expected, err_msg=name)


@pytest.mark.filterwarnings("ignore::brmx.BrmxWarning")
def test_file_argument_reuses_format_1(tmp_path):
    options = {"chains": 2, "warmup": 300, "iter": 350, "file_refit": "never"}
    for name, fit_model in {
        "without_data": lambda path: brmx.brm("mpg ~ wt", CARS, file=path, **options),
        "rstanarm": lambda path: brmx.stan_lmer("mpg ~ wt + (wt | cyl)", CARS, file=path, **options),
        "student": lambda path: brmx.load(path).update(newdata=CARS, file=path, **options),
    }.items():
        assert fit_model(shutil.copy(FORMAT_1_DIRECTORY / f"{name}.nc", tmp_path)).criteria


@pytest.mark.slow
def test_damaged_bytes_give_the_same_fit_or_an_error(tmp_path):
    original, path, rng = FIXTURE.read_bytes(), tmp_path / "fit.nc", np.random.default_rng(1)
    draws, error_count = brmx.load(FIXTURE).as_matrix(), 0
    for trial in range(200):
        damaged = np.frombuffer(original, np.uint8).copy()
        start, length = rng.integers(len(original)), rng.choice([1, 8, 500])
        damaged[start : start + length] = rng.integers(256, size=length)[: len(original) - start]
        if trial % 10 == 0:
            damaged = damaged[:start]
        path.write_bytes(damaged.tobytes())
        try:
            np.testing.assert_array_equal(brmx.load(path).as_matrix(), draws)
        except brmx.BrmxError:
            error_count += 1
    assert 20 < error_count < 200


def find_entries(value):
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        yield from find_entries(value[key])


@pytest.mark.slow
def test_invalid_document_with_valid_checksum_loads_or_raises(monkeypatch):
    contents, rng, loaded = netcdf.read_contents(FIXTURE), np.random.default_rng(1), []
    invalid_values = [
        None,
        -1,
        1e300,
        "text",
        [],
        {},
        {"Fit": {}},
        {"array": ["O", [1], 0]},
        {"family": 3},
        {"Path": {}},
    ]
    for _ in range(300):
        document = deepcopy(contents.document)
        entries = list(find_entries(document))
        parent, key = entries[rng.integers(len(entries))]
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = invalid_values[rng.integers(len(invalid_values))]
        monkeypatch.setattr(
            netcdf, "read_contents", lambda path, new=document: contents._replace(document=new)
        )
        with suppress(brmx.BrmxError):
            loaded.append(brmx.load(FIXTURE))
    assert len(loaded) < 200
    assert all(isinstance(fit, brmx.Fit) for fit in loaded)
