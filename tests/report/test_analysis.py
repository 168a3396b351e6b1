import dataclasses
import re

import numpy as np
import pytest
from matplotlib.text import Text
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.result import Fault, Identity
from bayes_ppl.core.answers import Recomputed
from bayes_ppl.io.checking import gather
from bayes_ppl.plots import gallery
from bayes_ppl.report import answers
from bayes_ppl.report.analysis import page
from bayes_ppl.report.figures import figures
from bayes_ppl.report.index import index
from bayes_ppl.report.page import mathml

LABELS = ["<b>x</b>", "$5 or $6", "[red]", "a/b", "=1+1"]
ENGINES = "Do the engines agree?"
HOLDS = Identity(True, 1e-14, 1e-10, 200, -3.5, -3.5, (), ())


def compared(model, **changes):
    """Return what ``compare`` would, with exact draws in place of a sampler's."""
    posterior = model.solve()
    result = bp.check_draws(posterior.sample(2000, seed=0), posterior)
    return dataclasses.replace(result, **{"identity": HOLDS} | changes)


@pytest.fixture(scope="module")
def misfit():
    """Two wild values among tame ones: the computation is right, and the model is not."""
    x = np.append(np.random.default_rng(0).normal(27, 5, 64), [-44, -2])
    return gather(compared(bp.Gaussian(x=x)), 12345, title="Light", notes=["From <i>somewhere</i>."])


@pytest.fixture(scope="module")
def misfit_page(misfit):
    return page(misfit, list(figures(misfit)))


def cards(shown):
    questions, words = (
        shown.locator(f".answer .{part}").all_text_contents() for part in ("question", "short")
    )
    return list(zip(questions, words, strict=True))


def test_the_page_leads_with_the_answer_and_keeps_the_questions_apart(browse, misfit, misfit_page):
    shown = browse(misfit_page)
    assert cards(shown)[:3] == [
        (answers.ESTIMATE, misfit.exact.findings()[0]),
        (ENGINES, "Yes, they agree"),
        (answers.FIT, "No"),
    ]
    assert "the model, which does not fit the data" in shown.locator(".answer").first.text_content()
    box = shown.locator(".answers").bounding_box()
    assert box["y"] + box["height"] < 800
    sections = ["The model", "The posterior", ENGINES, answers.FIT, answers.PRIOR, "Seed and versions"]
    assert shown.locator("h2").all_text_contents() == sections
    assert shown.locator("math").count() == len(misfit.model.equations)
    assert shown.locator("dl").last.inner_text().split()[:2] == ["seed", "12345"]
    assert shown.get_by_text("From <i>somewhere</i>.").count() == 1


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_is_readable_on_a_phone_and_a_desktop(browse, misfit_page, width):
    shown = browse(misfit_page, width)
    sizes = "all => all.map(each => parseFloat(getComputedStyle(each).fontSize))"
    assert min(shown.locator("p, li, td, dd, figcaption").evaluate_all(sizes)) >= 14
    images = shown.locator("img").evaluate_all("all => all.map(i => [i.naturalWidth, i.width])")
    assert len(images) == shown.locator("figcaption").count() >= 5
    assert all(natural > 0 and min(0.85 * width, 500) < drawn < width for natural, drawn in images)
    if width > 1000:
        assert not any(
            shown.locator(".table").evaluate_all("all => all.map(t => t.scrollWidth > t.clientWidth)")
        )


def test_labels_stay_text_in_the_page_and_in_every_figure(browse):
    model = bp.ABTest(successes=[10, 20, 30, 40, 90], trials=[200] * 5, arms=LABELS)
    record = gather(compared(model), 0, title=" ".join(LABELS))
    drawn = list(figures(record))
    shown = browse(page(record, drawn), 360)
    assert shown.title() == " ".join(LABELS)
    assert {f"theta[{label}]" for label in LABELS} <= set(shown.locator("tbody th").all_text_contents())
    assert shown.locator("b, script").count() == 0
    prices = [
        text._preprocess_math(text.get_text())
        for each in drawn
        for text in each.figure.findobj(Text)
        if "5 or" in text.get_text()
    ]
    assert len(prices) >= 4
    assert all("$5 or $6" in words and not is_maths for words, is_maths in prices)


def test_a_wrong_claim_leads_with_its_fault_and_the_plot_of_the_residual(browse):
    model = bp.BetaBinomial(successes=30, trials=50, alpha=2, beta=2).to_pymc()
    result = bp.verify(model, {"theta": stats.beta(31, 22)}, sample=False, seed=0)
    record = gather(result, 0)
    shown = browse(page(record, list(figures(record))), 360)
    assert cards(shown) == [
        ("Is the claimed posterior right?", "No: the formula is wrong"),
        (answers.FIT, "Not checked"),
        (answers.PRIOR, "Not checked"),
    ]
    assert result.faults[0].message in shown.locator(".answer").first.text_content()
    assert "Binomial" in shown.locator(".maths").text_content()
    assert shown.locator("img").first.get_attribute("alt").startswith("Chart of density against theta; res")


def test_only_agreement_is_shown_as_good():
    claim, rng = {"x": stats.norm()}, np.random.default_rng(0)
    cases = {"Yes": (0, 1000), "No: the draws are off": (1, 1000), "Inconclusive": (0, 10)}
    for words, (shift, draws) in cases.items():
        answer = answers.agreement(bp.check_draws({"x": rng.normal(shift, 1, (4, draws))}, claim))
        assert (answer.answer, answer.tone == "good") == (words, words == "Yes")
        assert answer.details


def test_an_estimate_from_a_wrong_formula_is_not_offered_as_the_answer():
    fails = dataclasses.replace(HOLDS, holds=False, faults=(Fault("theta", "location", "theta is off."),))
    result = compared(bp.BetaBinomial.example(), verdict="disagree", cause="formula", identity=fails)
    estimate, agreement, fit, prior = answers.answers(gather(result, 0))
    assert fit.answer == prior.answer == "Unknown"
    assert estimate.answer.startswith("Do not rely")
    assert (agreement.answer, agreement.details) == ("No: the formula is wrong", ["theta is off."])


def test_the_page_says_what_was_checked_and_offers_no_filled_in_draws_as_the_samplers(browse):
    scope = {"checked": ("the <b>density</b>",), "not_checked": ("theta by a sampler",)}
    model = bp.HierarchicalNormal.example()
    result = compared(model, sampler="nutpie", form="a rewritten model", filled_in=("theta",), **scope)
    record = gather(result, 0, ())
    drawn = {each.name: each for each in figures(record)}
    shown = browse(page(record, list(drawn.values())))
    card = shown.locator(".answer").nth(1).text_content()
    assert "by nutpie, on a rewritten model" in card
    assert "leaves out: theta by a sampler." in card
    assert {"the <b>density</b>", "theta by a sampler"} <= set(shown.locator("li").all_text_contents())
    assert all("filled in by formula" in drawn[name].caption for name in ("posterior", "ecdf"))
    traced = {axes.get_title("left") for axes in drawn["trace-rank"].figure.axes} - {""}
    assert traced == {"mu", "spread"}


def test_a_wrong_evidence_or_answer_is_not_called_a_wrong_density(monkeypatch):
    model = bp.BetaBinomial(successes=30, trials=50)
    result = bp.verify(model.to_pymc(), {"theta": stats.beta(31, 21)}, log_evidence=-1, sample=False, seed=0)
    answer = answers.agreement(result)
    assert (answer.answer, answer.tone) == ("The posterior is right, but the log evidence is wrong", "bad")
    assert "holds up to a constant" in page(gather(result, 0), [])

    monkeypatch.setattr(bp.BetaBinomial, "answers", lambda *_: iter([Recomputed("the odds", 1.0, 2.0)]))
    estimate, answer, *_ = answers.answers(gather(bp.compare(model, sample=False, seed=0), 0, ()))
    assert (answer.answer, answer.tone, estimate.tone) == ("No: a reported answer is wrong", "bad", "bad")
    assert "the odds" in answer.details[0]


def test_a_predictive_check_without_power_is_not_shown_as_good():
    model = bp.BetaBinomial(successes=30, trials=50)
    check = dataclasses.replace(bp.ppc(model, engine="exact", seed=0), has_power=False)
    answer = answers.fit(gather(model, 0, (), ppc=check))
    assert (answer.answer, answer.tone) == ("Cannot tell", "unsure")


def test_a_prior_that_matters_is_shown_with_the_variable_that_it_moves():
    strong, weak = (bp.BetaBinomial(successes=k, trials=2 * k, alpha=20, beta=5) for k in (2, 10**6))
    answer = answers.prior(gather(strong, 0, checks=["sensitivity"]))
    assert (answer.answer, answer.details[-1]) == ("Yes", "theta moves most.")
    assert answers.prior(gather(weak, 0, checks=["sensitivity"])).answer == "Little"
    unsettled = dataclasses.replace(bp.sensitivity(weak), converged=False)
    assert answers.prior(gather(weak, 0, (), sensitivity=unsettled)).answer == "Cannot tell"


def test_a_study_that_does_not_compare_says_so_and_still_shows_its_posterior():
    model = bp.BetaBinomial.example()
    record = gather(model, 0, checks=(), sbc=bp.sbc(model, engine="exact", simulations=100, seed=0))
    found = {answer.question: answer.answer for answer in answers.answers(record)}
    assert found[ENGINES] == found[answers.FIT] == found[answers.PRIOR] == "Not checked"
    drawn = list(figures(record))
    assert {each.section for each in drawn} == {"estimate", "calibration"}
    html = page(record, drawn)
    assert html.count("<img") == len(drawn)
    assert f">{answers.CALIBRATION}</h2>" in html


def test_the_index_leads_to_each_report(browse, tmp_path, misfit, misfit_page):
    report = tmp_path / "a #1" / "report.html"
    report.parent.mkdir()
    report.write_text(misfit_page, encoding="utf-8")
    shown = browse(index([(misfit, "a #1/report.html")]), 360)
    assert cards(shown)[:2] == [(ENGINES, "Yes, they agree"), (answers.FIT, "No")]
    browse.opened.add(report.as_uri())
    shown.get_by_role("link", name="Light").click()
    shown.wait_for_url(report.as_uri())
    assert shown.title() == "Light"


@pytest.mark.parametrize("name", bp.models.names())
def test_every_command_in_a_models_equations_is_typeset(name):
    for equation in bp.models.find(name).equations:
        assert not re.search(r"\\[a-zA-Z]|<merror", mathml(equation)), equation


@pytest.mark.sweep
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", bp.models.names())
def test_every_model_has_a_report_that_fits_a_phone(browse, name):
    record = gather(compared(bp.models.find(name).example()), 0)
    drawn = list(figures(record))
    assert {"posterior", "ecdf", "trace-rank"} <= {each.name for each in drawn}
    assert len(list(gallery.pictures(record.exact))) >= len(record.exact.pictures)
    assert cards(browse(page(record, drawn), 360))[0][0] == answers.ESTIMATE
