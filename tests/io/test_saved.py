"""A saved result loads again whole, redraws without sampling, and is refused if damaged."""

import dataclasses
import datetime
import filecmp
import json
import re
import shutil
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.claim import as_joint
from bayes_ppl.io.checking import gather
from bayes_ppl.io.results.folder import write_folder
from bayes_ppl.io.results.netcdf import from_netcdf, to_netcdf
from bayes_ppl.io.results.quantiles import tabulate
from bayes_ppl.io.results.saved import result_files
from bayes_ppl.samplers import fit

STORED = Path(__file__).parent / "stored"
LABELS = ["<b>x</b>", "$5 or $6", "[red]", "a/b", "=1+1", "007", "é\x1b[31m"]


def assert_same(left, right):
    if isinstance(left, bp.Posterior):
        assert_same(left.model, right.model)
        assert repr(left) == repr(right)
    elif isinstance(left, bp.Model):
        assert_same(
            (left.name, left.fields(), left.scaled_from_data, left.defaulted),
            (right.name, right.fields(), right.scaled_from_data, right.defaulted),
        )
    elif isinstance(left, xr.DataTree):
        xr.testing.assert_equal(left, right)
    elif dataclasses.is_dataclass(left):
        assert type(left) is type(right)
        assert_same(*([getattr(one, each.name) for each in dataclasses.fields(one)] for one in (left, right)))
    elif isinstance(left, Mapping):
        assert_same(list(left.items()), list(right.items()))
    elif isinstance(left, list | tuple):
        assert type(left) is type(right)
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(left, right, strict=isinstance(left, np.ndarray))


def reloaded(record, folder):
    return bp.load(write_folder(folder, result_files(record)))


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(fit.CounterpartSampler, "sample", lambda *_, **__: pytest.fail("a sampler ran"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The record of an A/B test with awkward labels, and its folder."""
    model = bp.ABTest(successes=np.arange(7) + 10, trials=[50] * 7, arms=LABELS)
    record = gather(bp.compare(model, draws=model.solve().sample(4000, seed=0), seed=1), 1)
    return record, record.save(tmp_path_factory.mktemp("saved"))


def test_a_saved_result_loads_whole(saved):
    record, folder = saved
    loaded = bp.load(folder)
    assert_same(record, loaded)
    assert (loaded.verdict, loaded.ppc.flagged) == ("agree", ())
    assert loaded.result.model is loaded.model is loaded.exact.model


@pytest.mark.slow
def test_a_loaded_result_redraws_the_same_report_without_sampling(saved, tmp_path, no_sampling):
    again = bp.load(saved[1]).save(tmp_path, format="svg")
    assert filecmp.cmp(again / "report.html", saved[1] / "report.html", shallow=False)
    assert "<svg" in (again / "figures" / "posterior.svg").read_text()


def test_labels_stay_text_in_every_saved_file(saved):
    record, folder = saved
    assert az.from_netcdf(folder / "posterior.nc").posterior["arm"].values.tolist() == LABELS
    answer = json.loads((folder / "result.json").read_text(), parse_constant=pytest.fail)
    assert [row["variable"] for row in answer["summary"]] == [f"theta[{label}]" for label in LABELS]
    arms = (folder / "tables" / "arms.csv").read_text()
    assert '\n"\'=1+1",' in arms
    assert '\n"007",' in arms
    assert all(label in repr(record) for label in LABELS[:-1])
    assert "\x1b" not in repr(record)


def test_result_json_states_its_version_seed_prior_and_libraries(saved):
    answer = json.loads((saved[1] / "result.json").read_text())
    assert (answer["format_version"], answer["seed"], answer["verdict"]) == (3, 1, "agree")
    assert answer["prior"]["description"] == saved[0].model.describe_prior()
    assert answer["versions"]["pymc"] == pm.__version__


@pytest.mark.parametrize("name", bp.models.names())
def test_every_model_survives_saving(name, tmp_path):
    record = gather(bp.models.find(name).example(), 0, ())
    assert_same(record, reloaded(record, tmp_path))


def test_dates_gaps_and_a_prior_scaled_from_the_data_survive_saving(tmp_path):
    for size in (5, 500):
        x = np.where(np.arange(size) == 2, np.nan, np.sin(np.arange(size)))
        record = gather(bp.ChangePoint(x=x, time=np.datetime64("2024-01-01") + np.arange(size)), 0, ())
        assert "scaled from the data" in record.model.describe_prior()
        assert_same(record, reloaded(record, tmp_path))


TIMES = {
    "months": lambda n: pd.period_range("2020-01", periods=n, freq="M"),
    "fiscal quarters": lambda n: pd.period_range("2020Q1", periods=n, freq="Q-MAR"),
    "pandas durations": lambda n: pd.to_timedelta(np.arange(n), unit="h"),
    "nanoseconds": lambda n: [pd.Timedelta(i - 3, "ns") for i in range(n)],
    "numpy durations": lambda n: np.arange(n).astype("m8[m]"),
    "timedeltas": lambda n: [datetime.timedelta(days=i - 2, microseconds=5) for i in range(n)],
    "zoned": lambda n: pd.date_range("2024-03-28", periods=n, tz="Europe/Paris"),
    "clock": lambda n: [datetime.time(i // 60, i % 60) for i in range(n)],
    "intervals": lambda n: pd.interval_range(0, n),
    "decimals": lambda n: [Decimal(i) / 10 for i in range(n)],
}


@pytest.mark.parametrize("size", [8, 210])
@pytest.mark.parametrize("kind", TIMES)
def test_times_of_every_kind_survive_saving(kind, size, tmp_path):
    model = bp.ChangePoint(x=np.sin(np.arange(size)) + 9 * (np.arange(size) > 3), time=TIMES[kind](size))
    record = gather(model, 0, ())
    assert_same(record, reloaded(record, tmp_path))
    if size == 8 and kind in ("months", "pandas durations", "timedeltas"):
        assert str(model.time[4]) in (record.save(tmp_path) / "report.html").read_text()


def test_a_large_posterior_is_saved_with_fewer_draws():
    counts = np.arange(5000) % 7
    files = result_files(gather(bp.DirichletMultinomial(counts=counts), 0, ()))
    assert from_netcdf(files["posterior.nc"])["posterior"]["theta"].shape == (4, 200, 5000)


@pytest.mark.parametrize(
    "ask",
    [
        lambda posterior: posterior.sample(10**9),
        lambda posterior: posterior.draw(10**9, np.random.default_rng(0)),
        lambda posterior: posterior["theta"].rvs(10**9),
        lambda posterior: posterior.predictive().rvs((10**5, 10**5)),
    ],
)
def test_more_draws_than_memory_holds_are_refused(ask):
    with pytest.raises(bp.InputError, match="must be at most 250,000,000"):
        ask(bp.BetaBinomial.example().solve())


def test_a_label_for_each_row_survives_saving(tmp_path):
    record = gather(bp.ABCounts(counts=np.arange(700) % 5, arms=LABELS * 100), 0, ())
    assert "scaled from the data" in record.model.describe_prior()
    assert_same(record, reloaded(record, tmp_path))


def test_a_saved_prior_is_kept_even_if_the_data_would_now_scale_another(tmp_path):
    model = bp.GaussianMean(x=[1, 2], noise_sd=1, prior_mean=7, prior_sd=3)
    model._set(scaled_from_data=("prior_mean",))
    record = gather(model, 0, ())
    assert_same(record, reloaded(record, tmp_path))


def test_a_wrong_claim_loads_and_redraws_with_its_faults(tmp_path, no_sampling):
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 2)
        pm.Normal("mu", 0, variance**0.5)
    claim = {"variance": stats.invgamma(3, scale=2), "mu": lambda variance: stats.norm(0, variance)}
    result = bp.verify(model, claim, sample=False, seed=0)
    loaded = bp.load(result.save(tmp_path / "first"))
    assert (loaded.verdict, loaded.cause, loaded.exact.names) == ("disagree", "formula", ("variance", "mu"))
    assert_same(result.identity, loaded.result.identity)
    np.testing.assert_allclose(loaded.exact["variance"].interval(0.95), claim["variance"].interval(0.95))
    figures = [
        sorted(each.name for each in (f / "figures").iterdir())
        for f in (tmp_path / "first", loaded.save(tmp_path / "second"))
    ]
    assert figures[0] == figures[1]


def test_checked_draws_load_and_redraw_whatever_their_names(tmp_path):
    claim = {"<b>$x$": stats.norm([0, 5], 1), "k": stats.poisson(4)}
    draws = {"<b>$x$": claim["<b>$x$"].rvs((4, 1000, 2), 0), "k": claim["k"].rvs((4, 1000), 1)}
    result = bp.check_draws(draws, claim)
    loaded = reloaded(gather(result, 0), tmp_path)
    assert_same((result.draws_test, result.fit), (loaded.result.draws_test, loaded.fit))
    assert "&lt;b&gt;$x$" in (loaded.save(tmp_path) / "report.html").read_text()


@pytest.mark.parametrize(
    "frozen", [stats.beta([32, 0.5], 22), stats.norm(1e9, 0.01), stats.cauchy(), stats.poisson([0.5, 4, 1e5])]
)
def test_a_saved_claim_keeps_its_marginals(frozen):
    claimed = as_joint({"x": frozen})["x"]
    table = tabulate(claimed)
    levels = np.linspace(0.003, 0.997, 53).reshape(-1, *[1] * len(claimed.shape))
    x = frozen.ppf(levels)
    np.testing.assert_allclose(table.cdf(x), frozen.cdf(x), atol=2e-4)
    np.testing.assert_allclose(
        frozen.cdf(table.ppf(levels)), frozen.cdf(x), atol=0.013 if claimed.discrete else 2e-4
    )
    np.testing.assert_allclose(table.logpdf(x), claimed.logpdf(x), atol=0.04 if claimed.discrete else 2e-3)
    np.testing.assert_array_equal(table.mean(), frozen.mean())


def test_a_claim_on_a_fractional_grid_is_saved_exactly_and_drawn_at_its_values(tmp_path):
    grid = np.linspace(0.05, 0.95, 19)
    claim = stats.rv_discrete(values=(grid, grid / grid.sum()))
    draws = np.random.default_rng(0).choice(grid, (4, 1000), p=claim.pk)
    loaded = reloaded(gather(bp.check_draws({"p": draws}, {"p": claim}, seed=0), 0), tmp_path)
    np.testing.assert_allclose(loaded.exact["p"].cdf(grid), np.cumsum(claim.pk))
    (dots,) = bp.figures(loaded.result)["posterior"].figure.axes[0].lines
    np.testing.assert_allclose(dots.get_xydata(), np.c_[grid, claim.pk])


def test_netcdf_takes_attributes_that_it_has_no_type_for():
    draws = xr.Dataset({"x": ("draw", [1.0])}, attrs={"settings": {"a": None}, "tuned": True, "none": None})
    tree = from_netcdf(to_netcdf(xr.DataTree.from_dict({"posterior": draws})))
    assert {name: json.loads(text) for name, text in tree["posterior"].attrs.items()} == draws.attrs


@pytest.mark.parametrize("name", ["result.json", "posterior.nc", "arrays.npz"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999, None])
def test_a_truncated_or_missing_file_is_named(saved, tmp_path, name, share):
    path = shutil.copytree(saved[1], tmp_path / "copy") / name
    content = path.read_bytes()
    path.unlink() if share is None else path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(bp.InputError, match=rf"{name} (is cut short|cannot be read)"):
        bp.load(path.parent)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "format version 4.*Upgrade"),
        ({"format": "other"}, "not a result"),
        ({"record": {"is": "os.system", "fields": {}}}, "damaged"),
        ({"record": 3}, "damaged"),
    ],
)
def test_another_format_is_refused(saved, tmp_path, change, message):
    path = shutil.copytree(saved[1], tmp_path / "copy") / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(bp.InputError, match=message):
        bp.load(path)


def test_a_digit_changed_anywhere_is_refused_as_damage(tmp_path):
    record = gather(bp.BetaBinomial.example(), 0, ())
    path = write_folder(tmp_path, result_files(record)) / "result.json"
    text = path.read_text()
    for digit in re.finditer(r"\d", text):
        path.write_text(f"{text[: digit.start()]}{(int(digit[0]) - 1) % 10}{text[digit.end() :]}")
        with pytest.raises(bp.InputError, match="damaged"):
            bp.load(path)
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert_same(record, bp.load(path))


def test_the_stored_result_of_version_1_loads_and_redraws(tmp_path, no_sampling):
    record = bp.load(STORED / "result_1")
    assert (record.verdict, record.seed, record.sbc.verdict, record.ppc.flagged) == ("agree", 7, "agree", ())
    assert record.exact["theta"].mean() == pytest.approx((2 + 30) / (4 + 50))
    assert record.fit.posterior["theta"].mean() == pytest.approx(32 / 54, abs=0.01)
    assert len(record.sensitivity.table) >= 3
    assert "Beta(2, 2)" in (record.save(tmp_path) / "report.html").read_text()
