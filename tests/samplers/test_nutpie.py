"""The density that NUTS is handed is PyMC's own, whatever has been compiled or cached before."""

import ctypes
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp
from bayes_ppl.backends.pymc.flat import Flat
from bayes_ppl.backends.pymc.graph import NUMPY
from bayes_ppl.backends.pymc.native import Native, copier

pytestmark = pytest.mark.slow

FITS = """
import sys, pymc as pm, bayes_ppl as bp
for noise in (1.0, 3.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), noise, observed=pm.Data("data", [float(sys.argv[1])] * 4))
    mu = bp.fit(model, seed=0)["posterior"]["mu"].values
    print(mu.mean(), mu.std())
import nutpie
nutpie.compile_pymc_model, nutpie.zarr_store.LocalStore
"""


def call(code, point):
    gradient, density = np.empty(len(point)), np.empty(1)
    table, _arrays = code.table()
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)(
        code.function.address
    )
    status = function(len(point), *(x.ctypes.data for x in (point, gradient, density, table)))
    return status, density[0], gradient


def test_data_of_every_type_and_layout_are_read_as_they_stand():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        mean = pm.Data("x", np.zeros((1, 2))) @ pm.Normal("b", shape=2)
        keep, rows = pm.Data("keep", np.array([True])), pm.Data("rows", np.array([0]))
        pm.Potential(
            "fit",
            -(((mean[rows] - pm.math.log1pexp(pm.Data("level", 0.0))) * keep) ** 2).sum()
            * pm.HalfNormal("s"),
        )
    flat = Flat(model)
    code = Native(flat.point, flat.graph)
    density, slopes = model.compile_logp(mode=NUMPY), model.compile_dlogp(mode=NUMPY)
    for n in (7, 0, 3):
        x, point = rng.normal(size=(2, 5)).T, rng.normal(size=3)
        data = {"x": x, "keep": rng.random(n) < 0.7, "rows": rng.integers(5, size=n), "level": n / 2}
        pm.set_data(data, model=model)
        values = {"b": point[:2], "s_log__": point[2]}
        status, found, gradient = call(code, point)
        assert (status, found) == (0, pytest.approx(density(values), rel=1e-12))
        assert gradient == pytest.approx(slopes(values), rel=1e-12)
    assert call(code, np.array([0, 0, 1e3]))[0] in (3, 4)


def test_another_process_gets_its_own_data_and_constants_and_can_still_import_nutpie():
    for level in (5, -40):
        printed = subprocess.check_output([sys.executable, "-c", FITS, str(level)], text=True)
        assert list(map(float, printed.split())) == pytest.approx([level, 0.5, level, 1.5], abs=0.2)


@pytest.mark.parametrize("length", [0, 100])
def test_a_damaged_cache_is_named(length, tmp_path, monkeypatch):
    monkeypatch.setattr("pytensor.link.numba.cache.NUMBA_CACHE_PATH", tmp_path)
    copier.__wrapped__()
    (entry,) = tmp_path.glob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:length])
    with pytest.raises(OSError, match="numba is damaged; remove that folder"):
        copier.__wrapped__()


def test_a_users_deterministics_are_not_worked_out_for_every_draw():
    with pm.Model() as model:
        pm.Deterministic("huge", pm.Normal("mu") * np.ones((3000, 1)) * np.ones(3000))
    assert list(bp.fit(model, seed=0)["posterior"].data_vars) == ["mu"]
