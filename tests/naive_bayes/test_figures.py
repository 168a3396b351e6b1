"""The classifier figures show the numbers that they are given."""

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import data
from bayes_ppl.core.table import Table
from bayes_ppl.decisions import Costs, evaluate
from bayes_ppl.decisions.calibration.scores import reliability
from bayes_ppl.naive_bayes import MixedNB, MultinomialNB
from bayes_ppl.plots import evidence, thresholds
from bayes_ppl.plots.classifier import reliability_diagram
from bayes_ppl.report import classifier as report


def test_the_waterfall_steps_end_at_the_posterior():
    rng = np.random.default_rng(0)
    why = MultinomialNB().fit(rng.poisson(2, (9, 30)), np.arange(9) % 2).explain(rng.poisson(2, 30))
    bars = evidence.waterfall(why, most=5).figure.axes[0].patches
    ends = [bar.get_x() + bar.get_width() for bar in bars]
    assert len(bars) == 8
    assert [bar.get_x() for bar in bars[1:-1]] == pytest.approx(ends[:-2])
    assert [ends[0], ends[-2], ends[-1]] == pytest.approx([why.prior, why.log_odds, why.log_odds])


@pytest.mark.filterwarnings("error")
def test_vetoes_and_odd_labels_are_drawn():
    model = MultinomialNB(alpha=0).fit([[2, 0, 1], [0, 2, 1]], [r"$\oops$", "_b"])
    for plate in (
        evidence.waterfall(model.explain([2, 1, 1])),
        evidence.telling_features(model.telling_features()),
    ):
        assert plate.png.startswith(b"\x89PNG")
        assert "veto" in [
            text.get_text() for text in plate.figure.findobj(lambda each: hasattr(each, "get_text"))
        ]


def test_bells_are_the_fitted_densities():
    X = pd.read_csv(data.path("penguins"))
    y = X.pop("species")
    line = evidence.bells(MixedNB().fit(X, y), X, y, ["body_mass_g"]).figure.axes[0].lines[2]
    mass = X.body_mass_g[y == "Gentoo"]
    np.testing.assert_allclose(
        line.get_ydata(), stats.norm(mass.mean(), mass.std(ddof=0)).pdf(line.get_xdata()), rtol=1e-6
    )


@pytest.mark.parametrize("draw", [lambda held: bp.figures(held).values(), report.plates])
def test_an_evaluation_is_drawn_whatever_the_users_theme(draw):
    y = np.arange(60) % 2
    X, costs = np.random.default_rng(0).normal(y)[:, None], Costs(false_positive=1, false_negative=3)
    held = evaluate(MixedNB(), X, y, costs=costs, folds=2)
    with matplotlib.style.context("dark_background"):
        plates = list(draw(held))
    assert len(plates) >= 6
    assert [int(text.get_text()) for text in plates[0].figure.axes[0].texts] == list(
        held.confusion().counts.flat
    )
    assert {plate.figure.get_facecolor() for plate in plates} == {(1, 1, 1, 1)}


def test_telling_features_share_a_scale_and_are_sorted_by_their_bars():
    X = pd.read_csv(data.path("penguins"))
    table = MixedNB().fit(X.drop(columns="species"), X.species).telling_features(by="evidence")
    drawn = evidence.telling_features(table)
    assert len({axes.get_xlim() for axes in drawn.figure.axes[:3]}) == 1
    for axes, label in zip(drawn.figure.axes, dict.fromkeys(table["class"]), strict=False):
        own = table["expected"][table["class"] == label]
        assert [bar.get_width() for bar in axes.patches] == sorted(own, reverse=True)
    assert table["feature"][table["expected"].argmax()] in drawn.caption


def test_a_spike_does_not_flatten_the_cost_curve():
    y = np.arange(2000) % 10 == 0
    chances = 0.05 + 0.9 * (y ^ (np.arange(2000) % 97 == 0))
    curve = Costs(false_positive=5, false_negative=1).curve(y, chances)
    drawn = thresholds.cost_curve({"raw": curve}, 5 / 6)
    assert curve["cost"].min() < drawn.figure.axes[0].get_ylim()[1] < 4 * curve["cost"].min()
    assert "cut off" in drawn.caption


def test_the_lowest_cost_is_that_of_all_the_curves():
    costs = {"cheap": [0.3, 0.1, 0.3], "dear": [0.4, 0.4, 0.2]}
    curves = {name: Table({"threshold": [0.2, 0.5, 0.8], "cost": cost}) for name, cost in costs.items()}
    lines = thresholds.cost_curve(curves, 0.5).figure.axes[0].lines
    assert next(line for line in lines if line.get_label() == "lowest").get_xydata().tolist() == [[0.5, 0.1]]


def test_the_reliability_diagram_gives_intervals_and_joins_no_bins_across_a_gap():
    chances = np.repeat([0.01, 0.99], 50)
    bins = reliability(np.arange(100) % 50 < np.repeat([2, 45], 50), chances)
    axes = reliability_diagram({"raw": bins}).figure.axes[0]
    joined = np.isfinite(axes.lines[1].get_ydata())
    assert joined.sum() == 2
    assert not (joined[1:] & joined[:-1]).any()
    ends = np.array(axes.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(ends.T, stats.beta([2.5, 45.5], [48.5, 5.5]).interval(0.95))
