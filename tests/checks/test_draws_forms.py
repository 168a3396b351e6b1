"""Draws as samplers leave them: labelled, weighted, rounded, transposed, or in CmdStan's files."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.core.joint import Joint
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.io.fits import read_draws
from tests.oracles.chains import normal_scores

NORMAL = {"x": stats.norm()}
DAYS = [datetime.date(2020, 1, day) for day in (3, 1, 2)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def arms(labels):
    """Return draws of three arms whose means are 0, 1 and 2, and their distribution."""
    exact = Joint({"theta": Normal(np.arange(3.0), 1)}, dims={"theta": ["arm"]}, coords={"arm": labels})
    return np.random.default_rng(0).normal(np.arange(3), 1, (4, 500, 3)), exact


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        ((50, 10, 20), {"theta[50]": 0, "theta[10]": 1, "theta[20]": 2}),
        ((50, 10, 20), {"theta[3]": 2, "theta[1]": 0, "theta[2]": 1}),
        ((2, 3, 1), {"theta[2]": 0, "theta[3]": 1, "theta[1]": 2}),
        (("old", "new", "a, b"), {"theta[a, b]": 2, "theta[new]": 1, "theta[old]": 0}),
        (("old", "new", "mid"), {"theta['new']": 1, "theta['old']": 0, "theta['mid']": 2}),
        (("old", "new", "mid"), {"theta.2.": 1, "theta.1.": 0, "theta.3.": 2}),
        (("old", "new arm", "0.5"), {"theta.new.arm.": 1, "theta.0.5.": 2, "theta.old.": 0}),
    ],
)
def test_columns_are_matched_by_label_or_position(labels, columns):
    theta, exact = arms(labels)
    result = bp.check_draws({column: theta[..., i] for column, i in columns.items()}, exact)
    np.testing.assert_array_equal(result.fit["posterior"]["theta"], theta)


@pytest.mark.parametrize("spelling", ["m.{}.{}", "m[{},{}]", "m[{}, {}]", "m.{}.{}."])
def test_the_columns_of_a_matrix_are_matched_in_any_order(spelling, rng):
    m = rng.standard_normal((4, 50, 2, 11))
    columns = {spelling.format(i + 1, j + 1): m[..., i, j] for j in range(11) for i in range(2)}
    claim = {"m": stats.norm(np.zeros((2, 11))), "m.sd": stats.norm()}
    fit = bp.check_draws(columns | {"m.sd": m[..., 0, 0]}, claim).fit
    np.testing.assert_array_equal(fit["posterior"]["m"], m)


@pytest.mark.parametrize(
    ("ours", "theirs", "order"),
    [
        ((50, 10, 20), [10.0, 20.0, 50.0], [1, 2, 0]),
        ((50, 10, 20), [0, 1, 2], [0, 1, 2]),
        ((0, 1, 2), [2, 0, 1], [2, 0, 1]),
        ((0, 1, 2), ["x", "y", "z"], [0, 1, 2]),
        (DAYS, pd.to_datetime(sorted(DAYS)), [1, 2, 0]),
    ],
)
def test_an_axis_is_matched_by_its_labels(ours, theirs, order):
    theta, exact = arms(ours)
    given = xr.DataArray(theta[..., order], {"k": theirs}, ("chain", "draw", "k"))
    np.testing.assert_array_equal(bp.check_draws({"theta": given}, exact).fit["posterior"]["theta"], theta)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ("abc", "abd", "labelled a, b, c"),
        ("abc", [2, 3, 4], "numbered from 0 or 1"),
        ([2, 3, 1], [1, 2, 3], "positions or the labels"),
    ],
)
def test_labels_that_do_not_settle_the_order_are_refused(ours, theirs, message):
    theta, exact = arms(list(ours))
    axis = {"theta": xr.DataArray(theta, {"arm": list(theirs)}, ("chain", "draw", "arm"))}
    for draws in (axis, {f"theta[{label}]": theta[..., i] for i, label in enumerate(theirs)}):
        with pytest.raises(bp.InputError, match=message):
            bp.check_draws(draws, exact)


@pytest.mark.parametrize("shape", [(32, 1000), (300, 100)])
def test_emcees_layouts_are_refused_by_naming_the_axes(shape, rng):
    x = normal_scores(rng, 0.7, shape, sticky=True)
    assert bp.check_draws({"x": x}, NORMAL).verdict != "disagree"
    with pytest.raises(bp.InputError, match=r"\(chain, draw, ...\).*\(step, walker"):
        bp.check_draws({"x": x.T}, NORMAL)
    with pytest.raises(bp.InputError, match=f"{shape[0]} interleaved"):
        bp.check_draws({"x": x.T.ravel()}, NORMAL)


@pytest.mark.parametrize("correlation", [-0.8, 0, 0.8])
def test_one_long_chain_can_agree_unless_it_drifts(correlation, rng):
    x = normal_scores(rng, correlation, (1, 40_000))[0]
    assert bp.check_draws({"x": x}, NORMAL).verdict == "agree"
    assert bp.check_draws({"x": x + np.linspace(-0.4, 0.4, len(x))}, NORMAL).verdict != "agree"


def importance(rng, loc, scale):
    x = rng.normal(loc, scale, (4, 2000))
    return x, stats.norm.logpdf(x) - stats.norm.logpdf(x, loc, scale)


def test_weights_are_used_wherever_they_are_given(rng):
    x, log_weights = importance(rng, 0.5, 1.5)
    tree = Joint({}).to_tree({"x": x}, sample_stats={"log_weights": log_weights})
    assert bp.check_draws({"x": x}, NORMAL).verdict == "disagree"
    assert bp.check_draws({"x": x}, NORMAL, log_weights=log_weights + 1e4).verdict == "agree"
    for draws in ({"x": x, "log_weights": log_weights}, {"x": x, ".log_weight": log_weights}, tree):
        assert bp.check_draws(draws, NORMAL).verdict == "agree"
    right = rng.standard_normal(x.shape)
    assert bp.check_draws({"x": right, "log_weights": right / 2}, NORMAL).verdict == "disagree"
    assert bp.check_draws({"x": right, "log_weights": 0 * right}, NORMAL).verdict == "agree"


def test_weights_whose_heaviest_are_tied_are_used(rng):
    x = rng.standard_normal((4, 1000))
    assert bp.check_draws({"x": x}, {"x": stats.halfnorm()}, log_weights=np.where(x > 0, 0, -np.inf))
    assert bp.check_draws({"x": x}, {"x": stats.norm(1)}, log_weights=np.minimum(x, 0)).verdict == "disagree"


def test_a_variable_called_log_w_is_not_taken_for_weights(rng):
    x, log_width = rng.standard_normal((2, 4, 1000))
    with pytest.raises(bp.InputError, match="If they are weighted"):
        bp.check_draws({"x": x, "log_w": log_width}, {"x": stats.norm()})


def test_complex_draws_are_refused(rng):
    with pytest.raises(bp.InputError, match="real numbers"):
        bp.check_draws({"x": rng.standard_normal((4, 1000)) + 1j}, {"x": stats.norm()})


def test_shares_that_underflow_in_single_precision_blame_nobody(rng):
    alpha = [0.02, 0.05, 3, 50]
    shares = rng.dirichlet(alpha, (4, 1000)).astype(np.float32)
    result = bp.check_draws({"p": shares}, {"p": stats.dirichlet(alpha)})
    assert result.verdict == "inconclusive"
    assert "float32" in result.reasons[0]


def test_weights_too_uneven_to_trust_blame_nobody(rng):
    x, log_weights = importance(rng, 2, 0.5)
    result = bp.check_draws({"x": x}, NORMAL, log_weights=log_weights)
    assert result.verdict == "inconclusive"
    assert "The weights have" in result.reasons[0]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"weights": np.ones((4, 100))}, "logs of the weights"),
        ({"log_weights": np.ones((4, 99))}, "draws' shape"),
        ({"log_weights": np.full((4, 100), np.nan)}, "finite or -inf"),
    ],
)
def test_unusable_weights_are_refused(more, message, rng):
    with pytest.raises(bp.InputError, match=message):
        bp.check_draws({"x": rng.standard_normal((4, 100))} | more, NORMAL)


def written(x, form="%.6g"):
    return np.char.mod(form, x).astype(float)


@pytest.mark.parametrize(
    ("exact", "keep", "words"),
    [
        (stats.norm(299792.458, 1), written, "6 significant figures"),
        (stats.norm(299792.458, 1), lambda x: written(x).astype(int), "6 significant figures"),
        (stats.norm(299792.458, 0.01), written, "6 significant figures"),
        (stats.beta(30, 50_000), lambda x: written(x, "%.4f"), "4 decimal places"),
        (stats.norm(3e7, 1), np.float32, "float32"),
        (stats.multivariate_normal([100, 100], [[1, 1 - 1e-8], [1 - 1e-8, 1]]), written, "6 significant"),
    ],
)
def test_rounding_that_is_too_coarse_is_named(exact, keep, words):
    result = bp.check_draws({"x": keep(exact.rvs((4, 1000), random_state=0))}, {"x": exact})
    assert result.verdict == "inconclusive"
    assert words in result.reasons[0]


def test_rounding_excuses_nothing_else(rng):
    z = rng.standard_normal((4, 1000))
    assert bp.check_draws({"x": written(z)}, NORMAL).verdict == "agree"
    assert bp.check_draws({"x": written(z + 0.2)}, NORMAL).verdict == "disagree"
    assert bp.check_draws({"x": written(z + 299_700)}, {"x": stats.norm(299792.458)}).verdict == "disagree"
    assert bp.check_draws({"x": written(rng.beta(0.4, 0.4, z.shape))}, {"x": stats.beta(0.4, 0.4)})


def test_rounded_shares_need_not_sum_to_one(rng):
    shares = written(rng.dirichlet([2, 3, 4], (4, 1000)))
    assert bp.check_draws({"p": shares}, {"p": stats.dirichlet([2, 3, 4])}).verdict == "agree"


def test_angles_may_lie_on_any_turn(rng):
    angles = rng.vonmises(3, 2, (4, 1000)) % (2 * np.pi)
    assert bp.check_draws({"x": angles}, {"x": stats.vonmises(2, loc=3)}).verdict == "agree"
    assert bp.check_draws({"x": angles[..., None]}, {"x": [stats.vonmises(2, loc=3)]}).verdict == "agree"
    assert bp.check_draws({"x": angles}, {"x": stats.vonmises(2, loc=3.3)}).verdict == "disagree"


def test_too_many_draws_are_refused_before_any_copy():
    with pytest.raises(bp.InputError, match="at most 50,000,000"):
        bp.check_draws({"x": np.broadcast_to(np.int8(0), (4, 10**9))}, NORMAL)


def table(path, header, rows, comment="# model = m\n"):
    path.write_text(comment + header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return [path]


@pytest.mark.parametrize("comment", ["# model = m\n", ""])
@pytest.mark.parametrize("name", ["draw", "iteration", "chain"])
def test_a_stan_variable_is_never_taken_to_number_the_draws(name, comment, rng, tmp_path):
    x = rng.standard_normal(30)
    rows = zip(-(x**2), x, np.argsort(np.argsort(x)), strict=True)
    draws = read_draws(table(tmp_path / "fit.csv", f"lp__,x,{name}", rows, comment), ["x"])
    np.testing.assert_allclose(draws["x"], [x])


def test_numbers_that_repeat_do_not_reorder_the_draws(tmp_path):
    paths = table(tmp_path / "fit.csv", "iteration,x", [(1, 0.1), (2, 0.2), (1, 0.3), (2, 0.4)], "")
    assert read_draws(paths, ["x"])["x"].tolist() == [[0.1, 0.2, 0.3, 0.4]]


def test_one_column_is_read_from_a_wide_file(tmp_path):
    header = ",".join(["lp__", *(f"log_lik.{i + 1}" for i in range(20_000)), "x"])
    paths = table(tmp_path / "fit.csv", header, [[0] * 20_001 + [x] for x in (0.5, "inf")])
    assert {name: x.tolist() for name, x in read_draws(paths, ["x"]).items()} == {"x": [[0.5, np.inf]]}


def test_advis_first_row_is_left_out(tmp_path):
    paths = table(tmp_path / "fit.csv", "lp__,log_p__,log_g__,x", [(0, 0, 0, 0.5), (0, -3, -1, 0.7)])
    assert read_draws(paths, ["x"])["x"].tolist() == [[0.7]]


def test_a_run_that_stopped_in_its_warm_up_is_refused(tmp_path):
    path = tmp_path / "fit.csv"
    path.write_text("# save_warmup = true\nlp__,theta\n" + "-1,0.5\n" * 30)
    with pytest.raises(bp.InputError, match="warm-up"):
        read_draws([path], ["theta"])


def test_a_file_that_stops_within_a_row_is_refused(tmp_path):
    with pytest.raises(bp.InputError, match="cut short"):
        read_draws(table(tmp_path / "fit.csv", "lp__,x,y", [(0, 0.51, 1), (0, 0.5)]), ["x"])


def test_without_names_text_is_left_out_but_a_stray_cell_is_refused(tmp_path):
    rows = [("nuts", 0.5), ("nuts", 0.7), ("nuts", 0.2)]
    assert list(read_draws(table(tmp_path / "fit.csv", "sampler,x", rows, ""))) == ["x"]
    with pytest.raises(bp.InputError, match="row 5, column 'x'"):
        read_draws(table(tmp_path / "fit.csv", "sampler,x", [*rows, ("nuts", "0.3?")], ""))
