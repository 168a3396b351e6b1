"""The pages of a user's own model: its derivation, a wrong claim about it, and its calibration."""

import dataclasses
import html
import re

import numpy as np
import pymc as pm
import pytest
from matplotlib.colors import same_color
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.core.table import Table
from bayes_ppl.io.results.record import Record
from bayes_ppl.plots.style import DATA
from bayes_ppl.report.analysis import page
from bayes_ppl.report.derivation import with_symbols
from bayes_ppl.report.page import Page, mathml


def words(markup):
    """Return the text of a page or a formula, without any white space."""
    return re.sub(r"\s", "", html.unescape(re.sub(r"<[^>]*>", "", markup)))


def derivation(model):
    return words(page(Record(title="", seed=0, model=None, exact=bp.derive(model, seed=0)), []))


@pytest.fixture(scope="module")
def counts():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 3), observed=[3, 5, 4, 6])
    return model


def test_a_closed_form_is_given_with_its_parameters(counts):
    assert "rate\N{DIVIDES}data\N{TILDE OPERATOR}Gamma(shape20,rate7)" in derivation(counts)


def test_a_derived_posterior_is_not_called_exact(counts):
    assert bp.figures(bp.derive(counts, seed=0))["posterior"].caption == "The derived posterior (blue)."


def test_what_has_no_page_of_its_own_is_refused(tmp_path):
    model = bp.BetaBinomial.example()
    for part in model, model.solve()["theta"], bp.sensitivity(model):
        with pytest.raises(bp.InputError, match=f"a whole posterior.*got {type(part).__name__}"):
            bp.save(part, tmp_path)


def test_a_figure_of_two_models_says_that_it_leaves_variables_out():
    with pm.Model() as model:
        pm.Normal("y", sum(pm.Normal(name) for name in "abc"), observed=1.0)
    assert "the first 2 variables" in bp.figures(bp.same_model(model, model, seed=0))["residual"].caption


@pytest.mark.slow
def test_the_whole_step_is_always_drawn_and_alone_is_black():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), observed=1.0)
    # Each update is wrong by 1, and together they cancel.
    steps = {f"u{i}": lambda state, data, rng, by=(-1) ** i: {"x": state["x"] + by} for i in range(10)}
    check = bp.check_kernel(model, steps, steps=500, seed=0)
    twice = {name: np.tile(column, 2) for name, column in check.looks.columns.items()}
    gallery = bp.figures(dataclasses.replace(check, looks=Table(twice)))
    black = [
        each for each in gallery["kernel-looks"].figure.axes[1].lines if same_color(each.get_color(), DATA)
    ]
    assert [each.get_label() for each in black] == [check.table["update"][-1]]
    assert black[0].get_label() not in steps
    assert "7 of 10 updates" in gallery["kernel-changes"].caption


def test_each_step_integrates_out_its_own_variable():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("tau"), observed=[0.3, 2.0, 1.1])
    text = derivation(model).translate(str.maketrans("\u03bc\u03c4\N{DIVIDES}", "mt|"))
    assert "p(m,t|data)=p(m|t,data)p(t|data)" in text
    assert "p(t,data)=p(m,t,data)p(m|t,data)" in text
    assert "p(data)=\N{INTEGRAL}p(t,data)dt" in text


def test_a_correlated_vector_is_given_with_its_covariance():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", shape=2).sum(), observed=1.0)
    assert "MultivariateNormal(mean[0.333333,0.333333],covariance[[0.666667,-0.333333]" in derivation(model)


def test_a_name_that_reads_like_a_method_stays_a_name():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("sales by shop", 2, 3), observed=[3, 5, 4, 6])
    assert "salesbyshop\N{DIVIDES}data\N{TILDE OPERATOR}Gamma(shape20,rate7)" in derivation(model)


def test_only_whole_greek_names_become_symbols():
    (line,) = with_symbols([r"\text{sigma\_a} + \text{museum} + \text{mu\_}"])
    assert words(mathml(line)) == "\N{GREEK SMALL LETTER SIGMA}a+museum+mu_"


def test_a_parameter_to_change_is_listed_under_its_sentence():
    report = Page("")
    report.bullets(["Wrong.", "- rate 7, not 4", "Next."])
    assert "<li>Wrong.<ul><li>rate 7, not 4</li></ul></li>" in report.html()


def test_a_wrong_evidence_is_given_to_six_figures(counts):
    claim = {"rate": stats.gamma(20, scale=1 / 7)}
    result = bp.verify(counts, claim, log_evidence=-12.3456789123, sample=False, seed=0)
    assert "claimed to be -12.3457, and the model implies -13.7177" in result.reasons[0]
    assert not re.search(r"\d\.\d{7}", str(result))


@pytest.mark.slow
def test_a_claims_csv_does_not_call_it_exact(counts, tmp_path):
    draws = {"rate": np.random.default_rng(0).gamma(20, 1 / 7, (2, 200))}
    result = bp.verify(counts, {"rate": stats.gamma(20, scale=1 / 4)}, draws=draws, seed=0)
    header = (result.save(tmp_path) / "tables" / "comparison.csv").read_text().splitlines()[0]
    assert "claimed_mean" in header
    assert "exact" not in header
    assert result.to_frame().loc["rate", "exact_mean"] == pytest.approx(5)


@pytest.mark.slow
def test_calibration_saves_a_report_that_answers_its_own_question_alone(tmp_path):
    result = bp.sbc(bp.BetaBinomial(successes=3, trials=20), "exact", simulations=50, seed=0)
    text = (result.save(tmp_path) / "report.html").read_text()
    assert re.findall(r'"question">(.*?)<', text) == ["Is the posterior calibrated?"]
    np.testing.assert_array_equal(bp.load(tmp_path).sbc.ranks, result.ranks)
    assert bp.load(tmp_path).to_frame().equals(result.to_frame())
