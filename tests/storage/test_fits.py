import json
import signal
import subprocess
import sys
from dataclasses import replace
from functools import cache

import h5py
import numpy as np
import pandas as pd
import pytest
from support import create_small_data, fit_case

import brmx
from brmx import BrmxError, load, save
from brmx.storage import netcdf
from brmx.storage.migrations import CURRENT_FORMAT

FORMULA = "y ~ poly(x, 2) + bs(z, 4) + C(f, sum) + offset(log(t)) + (1 + scale(x) | `Field/site`) + (1 | f:b)"
PRIOR = "prior(normal(0, 1), class = b)"


def create_data():
    frame = create_small_data().set_axis(pd.Index([f"patient {i}" for i in range(24)], name="who"))
    return frame.assign(
        f=pd.Categorical(frame["f"], ["w", "u", "v"]), **{"Field/site": "north " + frame["g"]}
    )


@cache
def get_prior_fit():
    return brmx.brm(FORMULA, create_data(), prior=PRIOR, sample_prior="only", iter=100, seed=1)


@pytest.fixture
def path(tmp_path):
    return save(get_prior_fit(), tmp_path / "fit.nc")


def test_loaded_fit_equals_saved_fit(path):
    fit, loaded = get_prior_fit(), load(path)
    assert (type(loaded), loaded.file, loaded.settings) == (brmx.Fit, path, fit.settings)
    assert repr(loaded.specification) == repr(fit.specification)
    pd.testing.assert_frame_equal(loaded.data, fit.data, check_exact=True)
    pd.testing.assert_frame_equal(loaded.as_draws_df(), fit.as_draws_df(), check_exact=True)
    options = {"newdata": create_data()[3:9].assign(x=0.7, b=5), "allow_new_levels": True, "seed": 2}
    pd.testing.assert_frame_equal(loaded.predict(**options), fit.predict(**options), check_exact=True)


def test_summary_and_criteria_round_trip(tmp_path):
    fit = fit_case("mtcars_slope")
    fit = replace(fit, criteria={"loo": fit.loo(), "bayes_R2": np.linspace(0, 1, fit.ndraws)})
    loaded = load(save(fit, tmp_path / "fit"))
    assert repr(loaded) == repr(fit)
    assert loaded.idata.equals(fit.idata)
    assert type(loaded.criteria["loo"]) is type(fit.criteria["loo"])
    assert repr(loaded.criteria["loo"]) == repr(fit.criteria["loo"])
    assert loaded.criteria["loo"].elpd_i.identical(fit.criteria["loo"].elpd_i)
    np.testing.assert_array_equal(loaded.criteria["bayes_R2"], fit.criteria["bayes_R2"])
    assert list(load(save(fit, tmp_path / "fit", data=False)).criteria) == ["bayes_R2"]


def test_arviz_opens_the_file(tmp_path):
    import arviz as az

    fit = fit_case("mtcars_slope")
    with az.from_netcdf(save(fit, tmp_path / "fit")) as tree:
        for group in ("posterior", "sample_stats", "observed_data"):
            assert tree[group].equals(fit.idata[group])
        assert "r_cyl[4, wt]" in az.summary(tree).index


def test_group_effects_are_stored_once(tmp_path):
    frame = pd.DataFrame({"y": np.arange(200.0), "g": np.arange(200)})
    fit = brmx.brm("y ~ (1 | g)", frame, sample_prior="only")
    assert save(fit, tmp_path / "fit").stat().st_size < 1.1 * fit.samples.effects[0].nbytes


def test_fit_saved_without_data_has_no_rows_and_predicts(path):
    row_values = [b"patient 7", np.float64(create_data()["y"].iloc[7]).tobytes()]
    assert all(value in path.read_bytes() for value in row_values)
    loaded = load(save(get_prior_fit(), path, data=False))
    assert not any(value in path.read_bytes() for value in row_values)
    assert repr(loaded) == repr(get_prior_fit())
    np.testing.assert_array_equal(
        loaded.posterior_linpred(create_data()), get_prior_fit().posterior_linpred()
    )
    with pytest.raises(BrmxError, match="saved without its data"):
        loaded.fitted()


def test_names_and_directories(tmp_path):
    assert save(get_prior_fit(), str(tmp_path / "a" / "b" / "m1")) == tmp_path / "a" / "b" / "m1.nc"
    assert load(tmp_path / "a" / "b" / "m1").ndraws == 200
    with pytest.raises(BrmxError, match=r"m2\.nc' cannot be read"):
        load(tmp_path / "m2")
    with pytest.raises(BrmxError, match="cannot be created"):
        save(get_prior_fit(), tmp_path / "a" / "b" / "m1.nc" / "m3")
    for invalid_path in (None, ""):
        with pytest.raises(BrmxError, match="must name a file"):
            save(get_prior_fit(), invalid_path)


def test_saving_again_keeps_links_and_permissions(path):
    path.chmod(0o600)
    link = path.with_name("link.nc")
    link.symlink_to(path)
    save(get_prior_fit(), link, data=False)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, load(path).data) == (True, 0o600, None)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-5000])


def corrupt_draw(path):
    draw = get_prior_fit().samples.effects[0][0, 0, 0].tobytes()
    path.write_bytes(path.read_bytes().replace(draw, bytes(8)))


def corrupt_model(path):
    path.write_bytes(path.read_bytes().replace(b"normal(0, 1)", b"normal(0, 9)"))


def increment_format(path):
    with h5py.File(path, "r+") as file:
        file["brmx"].attrs["format"] = CURRENT_FORMAT + 1


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (truncate_file, "damaged"),
        (corrupt_draw, "damaged"),
        (corrupt_model, "damaged"),
        (increment_format, "newer brmx"),
        (lambda path: path.write_text("x,y\n1,2\n"), "not a fit"),
        (lambda path: get_prior_fit().idata.to_netcdf(path), "not a fit"),
    ],
)
def test_invalid_file_raises_and_is_unchanged(path, corrupt, message):
    corrupt(path)
    original_bytes = path.read_bytes()
    for call in (
        load,
        lambda path: save(get_prior_fit(), path),
        lambda path: get_prior_fit().update(file=path),
    ):
        with pytest.raises(BrmxError, match=message):
            call(path)
    assert path.read_bytes() == original_bytes
    assert load(save(get_prior_fit(), path, overwrite=True)).formula == FORMULA


def test_unknown_tag_raises_version_error(path):
    contents = netcdf.read_contents(path)
    document = json.loads(json.dumps(contents.document).replace('"Offset"', '"Wavelet"'))
    path.write_bytes(
        netcdf.serialize_contents(get_prior_fit().to_arviz(), contents._replace(document=document))
    )
    with pytest.raises(BrmxError, match="newer brmx: it uses 'Wavelet'"):
        load(path)


@pytest.mark.parametrize("name", ["user_defined", "gaussian"])
def test_custom_family_is_supplied_at_load(name, tmp_path):
    family = replace(brmx.gaussian, name=name, log_density=lambda y, mu: -abs(y - mu))
    fit = brmx.brm("y ~ (1 | g)", create_data(), family, sample_prior="only", iter=100)
    path = save(fit, tmp_path / "fit")
    with pytest.raises(BrmxError, match=rf"{name}.*families="):
        load(path)
    assert repr(load(path, families=[family])) == repr(fit)


@pytest.mark.parametrize("label", ["a\0b", "caf\udce9", "."])
def test_labels_that_hdf5_rejects_are_saved(label, tmp_path):
    labels = pd.Series([label, "c", "d"] * 4, dtype=object)
    frame = pd.DataFrame({"y": np.arange(12.0) % 5, "g": labels})
    fit = brmx.brm("y ~ (1 | g)", frame, sample_prior="only", iter=20, seed=1)
    loaded = load(save(fit, tmp_path / "fit"))
    pd.testing.assert_frame_equal(loaded.data, fit.data)
    np.testing.assert_array_equal(loaded.posterior_linpred(frame), fit.posterior_linpred())


def test_labels_with_surrogates_are_escaped_in_names(tmp_path):
    labels = ["a", "caf\udce9", "caf\udce8", "a\0b", "a\0c"] * 3
    frame = {"y": np.arange(15.0) % 4, "f": labels, "g": labels}
    brmx.brm("y ~ f + (1 | g)", frame, prior=PRIOR, sample_prior="only", file=tmp_path / "fit")
    fit = load(tmp_path / "fit")
    assert len(fit.as_draws_df().filter(like="r_g[").columns) == 5
    assert "r_g[caf\\udce9,Intercept]" in fit.as_draws_df()
    assert "udce8" in str(fit.summary())
    assert len(fit.conditional_effects()["f"]) == 5
    assert brmx.Model('y ~ 0 + as.numeric(f == "caf\udce9")', frame).rows.columns[0].sum() == 3
    with pytest.raises(BrmxError, match=r"column name.*not valid Unicode"):
        brmx.Model("y ~ .", pd.DataFrame(np.eye(2), columns=pd.Index(["y", "caf\udce9"], dtype=object)))
    np.testing.assert_array_equal(fit.posterior_linpred(frame), fit.posterior_linpred())


def test_dimension_scales_match_those_of_xarray(path, tmp_path):
    def get_layout(file_path):
        with h5py.File(file_path) as root:
            return {
                name: [[scale.name for scale in dimension.values()] for dimension in dataset.dims]
                for name, dataset in root["posterior"].items()
            }

    get_prior_fit().idata.to_netcdf(tmp_path / "xarray.nc", engine="h5netcdf")
    assert get_layout(path) == get_layout(tmp_path / "xarray.nc")


def test_large_group_effects_are_written_by_chain(tmp_path, monkeypatch):
    monkeypatch.setattr("brmx.storage.netcdf_groups.MAX_COPY_BYTES", 0)
    assert load(save(get_prior_fit(), tmp_path / "fit")).as_draws_df().equals(get_prior_fit().as_draws_df())


def test_interrupted_save_removes_temporary_file(path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    original_bytes = path.read_bytes()
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(get_prior_fit(), path, data=False)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], original_bytes)


KILLED_SAVE_SCRIPT = """
import os, signal, sys, brmx

os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
brmx.load(sys.argv[1]).save(sys.argv[1], data=False)
"""


@pytest.mark.slow
def test_killed_save_preserves_old_file(path):
    original_bytes = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE_SCRIPT, path]).returncode == -signal.SIGKILL
    assert len(list(path.parent.glob(".brmx-*.tmp"))) == 1
    assert path.read_bytes() == original_bytes


FILE_SIZE_LIMIT_SCRIPT = """
import gc, resource, sys, warnings, brmx

path = sys.argv[1]
fit = brmx.load(path)
for limit in (1, 2_000, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        fit.save(path)
    except brmx.BrmxError as error:
        print(error)
    gc.collect()
with warnings.catch_warnings(record=True) as caught:
    refit = fit.update(file=path, file_refit="always")
assert refit.file is None and refit.ndraws == fit.ndraws
print(caught[-1].message)
"""


@pytest.mark.slow
def test_failed_save_preserves_process_fit_and_old_file(path):
    original_bytes = path.read_bytes()
    command = [sys.executable, "-c", FILE_SIZE_LIMIT_SCRIPT, path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout.count("cannot be written")) == (0, 4), process.stderr
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], original_bytes)
