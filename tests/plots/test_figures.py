import dataclasses
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.colors import same_color
from matplotlib.text import Text
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.checks.result import Fault, Identity, Slice
from bayes_ppl.plots.axis_scale import AxisScale
from bayes_ppl.plots.checks.residual import residuals
from bayes_ppl.plots.gallery import Gallery
from bayes_ppl.plots.lettering import literal
from bayes_ppl.plots.style import ALERT, EXACT, Captioned, canvas

pytestmark = pytest.mark.filterwarnings("error")


def result_of(claim, chains=4, draws=500):
    """Return the verdict on independent draws of each SciPy distribution in ``claim``."""
    rng = np.random.default_rng(0)
    shapes = {name: np.shape(each.ppf(0.5)) for name, each in claim.items()}
    return bp.check_draws({n: d.rvs((chains, draws, *shapes[n]), rng) for n, d in claim.items()}, claim)


def line(axes, label):
    (found,) = (each for each in axes.lines if each.get_label() == label)
    return found.get_xdata(), found.get_ydata()


def bars(axes):
    (stairs,) = axes.patches
    return stairs.get_data()[:2]


def assert_legible(drawn):
    """It draws without a warning, and its titles, axis labels and legend lie within the picture."""
    assert drawn.png.startswith(b"\x89PNG")
    figure = drawn.figure
    texts = [text for axes in figure.axes for text in (axes.xaxis.label, axes.yaxis.label, axes._left_title)]
    for box in (each.get_window_extent() for each in [*filter(Text.get_text, texts), *figure.legends]):
        assert figure.bbox.padded(1).contains(*box.p0), drawn.name
        assert figure.bbox.padded(1).contains(*box.p1), drawn.name


def test_the_overlay_shows_the_prior_the_exact_density_and_the_draws():
    posterior = bp.BetaBinomial(successes=30, trials=50, alpha=2, beta=3).solve()
    fit = posterior.sample(4000, seed=0)
    (axes,) = bp.figures(bp.check_draws(fit, posterior))["posterior"].figure.axes
    for label, truth in {"exact posterior": stats.beta(32, 23), "prior": stats.beta(2, 3)}.items():
        x, y = line(axes, label)
        np.testing.assert_allclose(y, truth.pdf(x), rtol=5e-3)
    heights, edges = bars(axes)
    counts = np.histogram(fit["posterior"]["theta"], edges)[0]
    np.testing.assert_allclose(heights * np.diff(edges), counts / 4000)


def test_a_discrete_variable_is_drawn_as_probabilities():
    (axes,) = bp.figures(result_of({"n": stats.poisson(4)}))["posterior"].figure.axes
    x, y = line(axes, "exact posterior")
    np.testing.assert_allclose(np.nan_to_num(y), stats.poisson(4).pmf(x), atol=1e-12)
    assert axes.get_ylabel() == "probability"
    assert bars(axes)[0].sum() > 0.99


def test_awkward_variables_fill_their_panels():
    claim = {
        "far": stats.norm(1e9 + 0.3, 0.01),
        "tiny": stats.gamma(5, scale=1e-12),
        "heavy": stats.invgamma(0.5),
        "cauchy": stats.cauchy(),
        "wide count": stats.poisson(1e9),
        "poles": stats.beta(0.3, 0.3),
    }
    gallery = bp.figures(result_of(claim))
    panels = gallery["posterior"].figure.axes
    assert panels[0].get_xlabel() == "far \N{MINUS SIGN} 1000000000.3"
    assert panels[4].get_xlabel().endswith("in units of 1e+05")
    assert panels[2].get_xlabel() == "log₁₀ heavy"
    for axes in panels:
        heights, edges = bars(axes)
        shares = heights * np.diff(edges) / (1 if axes.get_ylabel() == "density" else 1e-5)
        assert 0.9 < shares.sum() < 1 + 1e-9, axes.get_xlabel()
        assert shares.max() < 0.3, axes.get_xlabel()
    assert "Some draws of cauchy lie far beyond the axis." in gallery["trace-rank"].caption
    for drawn in gallery.values():
        assert_legible(drawn)


def test_correct_draws_reach_the_curve_even_at_a_pole():
    (axes,) = bp.figures(result_of({"x": stats.beta(0.1, 0.1)}))["posterior"].figure.axes
    assert bars(axes)[0].max() == pytest.approx(line(axes, "exact posterior")[1].max(), rel=0.1)


def test_broken_draws_are_drawn_and_the_caption_says_what_is_left_out(chains):
    gaps = chains(4, 100)
    gaps[0, :30], gaps[1, 0] = np.nan, np.inf
    draws = {
        "gaps": gaps,
        "lost": gaps * np.nan,
        "still": np.full((4, 100), 0.5),
        "wild": 1e200 * chains(4, 100),
    }
    with np.errstate(all="ignore"):
        result = bp.check_draws(draws, dict.fromkeys([*draws, "absent"], stats.norm()))
    gallery = bp.figures(result)
    assert "31 draws of gaps are not finite" in gallery["posterior"].caption
    assert "400 draws of lost are not finite" in gallery["posterior"].caption
    assert "still never moves" in gallery["trace-rank"].caption
    assert len(gallery["posterior"].figure.axes) == 5
    traces = gallery["trace-rank"].figure.axes[::2]
    assert [axes.get_title("left").split(",")[0] for axes in traces] == ["gaps", "still", "wild"]
    for drawn in gallery.values():
        assert_legible(drawn)


@pytest.mark.parametrize(("count", "length"), [(1, 1), (1, 200), (2, 3), (30, 20)])
def test_any_number_of_chains_and_draws_can_be_drawn(count, length):
    gallery = bp.figures(result_of({"x": stats.norm()}, count, length))
    assert ("8 of 30 chains" in gallery["trace-rank"].caption) == (count == 30)
    assert len(gallery["trace-rank"].figure.axes) == (2 if count == 30 else 1)
    assert_legible(gallery["trace-rank"])


def test_a_long_vector_shows_its_faulty_element_and_an_overview_in_few_points(chains):
    draws = chains(4, 4000, 71) + np.arange(71)
    draws[..., 43] += 0.3
    gallery = bp.figures(bp.check_draws({"theta": draws}, {"theta": stats.norm(np.arange(71), 1)}))
    assert "theta[43]" in [axes.get_xlabel() for axes in gallery["posterior"].figure.axes]
    (overview,) = gallery["posterior-theta"].figure.axes
    np.testing.assert_allclose(line(overview, "exact posterior")[1], np.arange(71), atol=1e-9)
    np.testing.assert_allclose(line(overview, "draws")[1], np.median(draws, axis=(0, 1)), atol=0.01)
    for drawn in gallery.values():
        assert sum(len(each.get_xdata()) for axes in drawn.figure.axes for each in axes.lines) < 30_000


def test_the_overview_of_a_vector_of_flags_shows_their_probabilities():
    chances = np.linspace(0.1, 0.4, 10)
    (axes,) = bp.figures(result_of({"flag": stats.bernoulli(chances)}))["posterior-flag"].figure.axes
    np.testing.assert_allclose(line(axes, "exact posterior")[1], chances)
    np.testing.assert_allclose(line(axes, "draws")[1], chances, atol=4 * 0.5 / np.sqrt(2000))


def test_each_panel_of_a_matrix_shows_the_element_that_it_names():
    centres = np.array([[0.0, 10, 20], [30, 40, 50]])
    panels = bp.figures(result_of({"m": stats.norm(centres, 1)}))["posterior"].figure.axes
    for axes, (row, column) in zip(panels, np.ndindex(2, 3), strict=True):
        x, y = line(axes, "exact posterior")
        heights, edges = bars(axes)
        assert axes.get_xlabel() == f"m[{row}, {column}]"
        assert x[np.argmax(y)] == pytest.approx(centres[row, column], abs=0.1)
        assert np.average(edges[1:], weights=heights) == pytest.approx(centres[row, column], abs=0.3)


def test_the_ecdf_plot_shows_the_gap_between_the_cdfs(chains):
    draws = chains(4, 500) + 0.5
    (axes,) = bp.figures(bp.check_draws({"x": draws}, {"x": stats.norm()}))["ecdf"].figure.axes
    x, y = line(axes, "draws")
    np.testing.assert_allclose(y, stats.ecdf(draws.ravel()).cdf.evaluate(special.ndtri(x)) - x, atol=1e-9)


def test_shuffled_pairs_get_a_figure_of_that_pair(chains):
    claim = {"a": stats.norm(), "other": stats.norm(), "b": lambda a: stats.norm(0.8 * a, 0.6)}
    draws = {name: chains(4, 350) for name in claim}
    exact, sampled = bp.figures(bp.check_draws(draws, claim))["dependence"].figure.axes
    assert (exact.get_xlabel(), exact.get_ylabel()) == ("a", "b")
    assert len(exact.lines[0].get_xdata()) == len(sampled.lines[0].get_xdata())
    assert np.corrcoef(exact.lines[0].get_xydata().T)[0, 1] == pytest.approx(0.8, abs=0.05)
    assert np.corrcoef(sampled.lines[0].get_xydata().T)[0, 1] == pytest.approx(0, abs=0.1)


def test_energy_and_divergences_are_drawn_where_the_sampler_recorded_them(chains):
    energy, diverging = chains(4, 500, correlation=0.9), np.zeros((4, 500), bool)
    diverging[2, 123] = True
    draws = {"x": chains(4, 500), "energy": energy, "diverging": diverging}
    gallery = bp.figures(bp.check_draws(draws, {"x": stats.norm()}))
    bfmi = np.mean(np.diff(energy) ** 2, axis=1) / energy.var(axis=1, ddof=1)
    np.testing.assert_allclose(
        gallery["energy"].figure.axes[0].collections[0].get_offsets()[:, 0], bfmi, 0.01
    )
    assert line(gallery["trace-rank"].figure.axes[0], "divergence")[0].tolist() == [123]
    assert_legible(gallery["energy"])
    assert "energy" not in bp.figures(
        bp.check_draws(draws | {"energy": energy * np.nan}, {"x": stats.norm()})
    )


def test_a_result_shows_whatever_parts_it_has():
    result = result_of({"x": stats.norm()})
    assert list(bp.figures(result)) == ["posterior", "ecdf", "trace-rank"]
    assert list(bp.figures(dataclasses.replace(result, fit=None, draws_test=None))) == ["posterior"]
    assert list(bp.figures(dataclasses.replace(result, exact=None, draws_test=None))) == [
        "posterior",
        "trace-rank",
    ]
    assert not bp.figures(dataclasses.replace(result, exact=None, fit=xr.DataTree(), draws_test=None))


def test_the_residual_plot_leads_with_the_faulty_variable_and_marks_lost_support():
    x = np.linspace(0, 1, 11)

    def piece(name, residual):
        return Slice(name, x, residual, np.full(11, 1e-10), np.ones(11), np.ones(11), False)

    cut = np.where(x > 0.75, np.inf, x)
    fault = Fault("cut", "support", "")
    pieces = piece("fine", 0 * x), piece("cut", x), piece("cut", cut)
    identity = Identity(False, 1, 1e-10, 11, None, None, (fault,), pieces)
    drawn = residuals(identity, "claim")
    axes = drawn.figure.axes[1]
    assert [each.get_xlabel() for each in drawn.figure.axes[::2]] == ["cut", "fine"]
    np.testing.assert_array_equal(line(axes, "residual")[1][:8], x[:8])
    np.testing.assert_array_equal(line(axes, "only the model allows")[0], x[8:])
    assert_legible(drawn)


def test_a_wrong_claim_is_red_in_every_figure_and_a_right_one_blue(chains):
    claim = {"a": stats.norm(np.zeros(8)), "b": lambda a: stats.norm(0.8 * a[..., 0], 0.6)}
    result = bp.check_draws({"a": chains(2, 200, 8), "b": chains(2, 200)}, claim)
    for colour, faults in (EXACT, ()), (ALERT, (Fault("b", "dependence", ""),)):
        identity = Identity(not faults, 1, 1e-10, 11, None, None, faults, ())
        gallery = bp.figures(dataclasses.replace(result, identity=identity))
        for name in "posterior", "posterior-a", "ecdf", "dependence":
            assert same_color(gallery[name].figure.axes[0].lines[0].get_color(), colour), name


def test_a_notebook_describes_a_figure_and_does_not_name_its_file():
    shown = bp.figures(bp.BetaBinomial.example().solve())._repr_html_()
    assert 'alt="Chart of density against theta"' in shown


@pytest.mark.slow
def test_a_figure_of_some_arms_says_how_many_it_leaves_out():
    gallery = bp.figures(bp.ABTest(successes=np.arange(14) + 20, trials=[200] * 14).solve())
    assert "12 of 13 other arms" in gallery["lift"].caption
    assert "Shown" not in gallery["arms"].caption


def test_unlabelled_groups_say_how_they_are_counted_and_only_crossing_lines_are_explained():
    for trials, cross in ([40, 40, 40, 40], False), ([40, 40, 40, 2], True):
        model = bp.HierarchicalBinomial(
            successes=np.round(np.multiply(trials, [0.2, 0.3, 0.8, 1])), trials=trials
        )
        gallery = bp.figures(model.solve())
        assert gallery["forest"].figure.axes[0].get_ylabel() == "group (index, from 0)"
        own, pooled = np.array(gallery["shrinkage"].figure.axes[0].collections[0].get_segments())[:, :2, 0].T
        assert (np.argsort(own) != np.argsort(pooled)).any() == cross
        assert ("Lines cross" in gallery["shrinkage"].caption) == cross


def test_the_legend_of_a_sensitivity_check_says_what_moves():
    check = bp.sensitivity(bp.BetaBinomial(successes=2, trials=4, alpha=20, beta=5))
    (legend,) = bp.figures(check)["sensitivity"].figure.legends
    assert "a probability moves by over 0.1" in [text.get_text() for text in legend.get_texts()]


def test_figures_neither_change_nor_follow_global_settings(chains):
    result = bp.check_draws({"x": chains(2, 50), "energy": chains(2, 50)}, {"x": stats.norm()})
    plain = [drawn.png for drawn in bp.figures(result).values()]
    with matplotlib.style.context(["dark_background", {"text.usetex": True, "savefig.bbox": "tight"}]):
        settings, opened = dict(dict.items(matplotlib.rcParams)), pyplot.get_fignums()
        assert [drawn.png for drawn in bp.figures(result).values()] == plain
        assert dict(dict.items(matplotlib.rcParams)) == settings
        assert pyplot.get_fignums() == opened


def test_a_posterior_is_drawn_without_pyplot_pymc_or_arviz():
    script = """import sys, bayes_ppl as bp
assert bp.figures(bp.BetaBinomial.example().solve())["posterior"].png
assert not {"matplotlib.pyplot", "pymc", "arviz_plots"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("label", ["<b>x</b>", "$5 or $6", r"$\frac$", "[red]", "a/b", "=1+1", "_x"])
def test_a_label_is_drawn_as_written(label):
    figure, (axes,) = canvas(size=(2, 1))
    axes.plot([], label=literal(label))
    (text,) = axes.legend().get_texts()
    drawn, is_maths = text._preprocess_math(text.get_text())
    assert (drawn.lstrip("\N{ZERO WIDTH SPACE}"), is_maths) == (label, False)
    assert Captioned("label", figure, "").png


def test_names_become_distinct_safe_file_stems():
    gallery = Gallery()
    gallery.extend(Captioned(name, canvas()[0], "") for name in ["../a/b", "A b", "東京"])
    assert list(gallery) == ["a-b", "a-b-2", "figure"]


@pytest.mark.parametrize(("format", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_a_figure_gives_the_same_file_each_time(format, start):
    posterior = bp.BetaBinomial.example().solve()
    first, second = (bp.figures(posterior)["posterior"].file(format) for _ in range(2))
    assert first.startswith(start)
    assert first == second


def test_a_model_is_refused_with_advice():
    with pytest.raises(bp.InputError, match=r"got BetaBinomial\. Solve it first"):
        bp.figures(bp.BetaBinomial.example())


@given(st.floats(-1e12, 1e12), st.floats(1e-12, 1e12))
def test_a_ruler_keeps_positions_short_and_its_label_gives_the_values_back(low, width):
    high = low + max(width, abs(low) * 1e-12)
    scale = AxisScale.over(low, high)
    start, end = scale.place([low, high])
    assert 1e-5 < end - start < 1e5
    assert abs(start) <= 2001 * (end - start)
    origin = float(scale.label("x").split(",")[0][1:].replace("\N{MINUS SIGN}", "-").replace(" ", "") or 0)
    assert start * scale.unit - origin == pytest.approx(low, abs=(high - low) / 100)
