"""The evidence explorer, in a browser, gives the Python classifier's numbers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from analyses import toy_corpora
from bayes_ppl.cli.main import main
from bayes_ppl.decisions import Costs, evaluate
from bayes_ppl.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB, TextNB
from bayes_ppl.report.classifier import page

SPAM = {"spam": toy_corpora.SPAM + "café straße नमस्ते ΟΔΟΣ constructor İstanbul 2²", "ham": toy_corpora.HAM}
UNEVEN = {"spam": toy_corpora.SPAM, "ham": toy_corpora.HAM + toy_corpora.TOPICS["space"]}
MESSAGES = [
    "",
    "FREE free, free!! lunch at the zeppelin's orbit",
    "cafe\u0301 Straße नमस्ते ΟΔΟΣ __proto__ constructor İstanbul 2²",
    "🎉x <img src=x> \U0001d4b3\U0001d4b4 \U0001d4b3",
    toy_corpora.HAM + toy_corpora.TOPICS["space"],
]
READ = """() => ({
  steps: [...document.querySelectorAll("#explorer-steps li")].map((li) => (
    {...li.dataset, name: li.firstChild.textContent})),
  chances: Object.fromEntries([...document.querySelectorAll("#explorer-chances li")].map((li) => (
    [li.firstChild.textContent, +li.dataset.value]))),
  ...Object.fromEntries(["verdict", "ignored", "dropped", "share", "against", "towards"].map((name) => (
    [name, document.getElementById(`explorer-${name}`).textContent]))),
})"""


def assert_same(shown, held, model, message):
    got, shares = shown.evaluate(READ), model.predict_proba([message])
    assert got["verdict"] == held.decide(shares)[0]
    assert [got["chances"][label] for label in held.classes] == pytest.approx(shares[0], abs=1e-9)
    a, b = got["towards"][:-2], got["against"][2:]
    why, pair = held.classifier.explain(message, towards=a, against=b), held.classes.searchsorted([b, a])
    terms, words = dict(zip(why.features, why.terms, strict=True)), [s for s in got["steps"] if "word" in s]
    assert [float(step["value"]) for step in words] == pytest.approx([terms[step["word"]] for step in words])
    values, totals = ([float(step[key]) for step in got["steps"]] for key in ("value", "total"))
    prior = getattr(model, "class_prior_", None)
    prior = model.classifier_.class_prior_ if prior is None else prior
    assert values[0] == pytest.approx(np.diff(np.log(prior[pair]))[0], abs=1e-9)
    assert totals == pytest.approx([*np.cumsum(values[:-1]), sum(values[:-1])], abs=1e-9)
    assert totals[-1] == pytest.approx(np.diff(model.predict_log_proba([message])[0, pair])[0], abs=1e-9)
    assert (got["steps"][-2]["name"] == "(calibration)") == bool(getattr(model, "maps_", None))
    assert got["ignored"] == (", ".join(why.ignored) or "none")


@pytest.mark.parametrize(
    ("corpus", "kind", "options"),
    [
        (SPAM, MultinomialNB, {"calibration": "platt", "costs": Costs(false_positive=4, false_negative=1)}),
        (SPAM, BernoulliNB, {"calibration": "isotonic", "positive": "ham"}),
        (SPAM, ComplementNB, {"calibration": None}),
        (UNEVEN, ComplementNB, {"calibration": "platt"}),
        (toy_corpora.TOPICS, MultinomialNB, {"calibration": "platt"}),
        (toy_corpora.TOPICS, ComplementNB, {}),
    ],
    ids=["multinomial", "bernoulli", "complement", "uneven complement", "topics", "calibration left out"],
)
def test_typing_tapping_and_sliding_match_python(browse, corpus, kind, options):
    held = evaluate(TextNB(kind()), *toy_corpora.labelled(corpus), folds=2, **options)
    shown = browse(page(held, []), width=360)
    box, verdict = (shown.locator(f"#explorer-{part}").bounding_box() for part in ("message", "verdict"))
    assert 0 < verdict["y"] - box["y"] - box["height"] < 40
    for message in MESSAGES:
        shown.fill("#explorer-message", message)
        assert_same(shown, held, held.model, message)
    shown.click("#explorer-clear")
    chip = shown.locator("#explorer-words button").last
    chip.click(click_count=2)
    message = f"{chip.text_content()} {chip.text_content()}"
    assert shown.input_value("#explorer-message") == message
    shown.fill("#explorer-prior", "-3")
    moved = held.classes == (held.positive or held.classes[0])
    old = getattr(held.model, "class_prior_", held.classifier.classifier_.class_prior_)
    prior = np.where(moved, expit(-3), old * expit(3) / old[~moved].sum())
    assert_same(shown, held, held.model.rebase(prior), message)
    shown.click("#explorer-reset")
    assert_same(shown, held, held.model, message)


@pytest.mark.slow
def test_a_threshold_near_one_is_not_rounded_to_it(browse):
    costs = Costs(false_positive=20_000, false_negative=1)
    shown = browse(page(evaluate(TextNB(), *toy_corpora.labelled(SPAM), folds=2, costs=costs), []))
    for place in "#explorer-rule", ".answers":
        assert "99.995%" in shown.locator(place).text_content()


@pytest.mark.parametrize("settings", [{"alpha": 0}, {"estimate": "predictive"}])
def test_a_classifier_without_fixed_finite_weights_gets_a_reason_instead(settings):
    held = evaluate(TextNB(MultinomialNB(**settings)), *toy_corpora.labelled(SPAM), calibration=None)
    assert "There is no explorer" in page(held, [])


@pytest.fixture(scope="module")
def held():
    costs = Costs(false_positive=5, false_negative=1)
    return evaluate(TextNB(), *toy_corpora.labelled(SPAM), calibration="platt", costs=costs, folds=2)


def test_back_and_reload_keep_the_message_the_prior_and_their_verdict(browse, held):
    shown = browse(page(held, []))
    shown.fill("#explorer-message", "see you at lunch")
    shown.fill("#explorer-prior", "-2")
    before = shown.evaluate(READ)
    shown.goto("about:blank")
    for again in shown.go_back, shown.reload:
        again()
        assert shown.input_value("#explorer-message") == "see you at lunch"
        assert shown.input_value("#explorer-prior") == "-2"
        assert shown.evaluate(READ) == before
    assert before["verdict"] == "ham"


def test_the_examples_and_what_is_dropped_are_shown(browse, held):
    shown = browse(page(held, []))
    for label in held.classes:
        shown.click(f"text=Like {label}")
        assert shown.evaluate(READ)["chances"][label] > 0.8
    shown.click("text=Mixed signals")
    assert {float(step["value"]) > 0 for step in shown.evaluate(READ)["steps"] if "word" in step} == {
        True,
        False,
    }
    shown.fill("#explorer-message", "I won 🎉 a free zeppelin")
    assert shown.evaluate(READ)["dropped"] == "i 🎉 a"


@pytest.mark.parametrize(("width", "media"), [(320, "screen"), (1280, "screen"), (700, "print")])
def test_the_bars_stand_on_their_scale_and_fit_the_page(browse, held, width, media):
    shown = browse(page(held, []), width=width)
    for message in "free lunch", "free prize " * 200 + "x" * 200:
        shown.emulate_media(media="screen")
        shown.fill("#explorer-message", message)
        shown.emulate_media(media=media)
        assert shown.evaluate("document.documentElement.scrollWidth") <= width
        ticks = shown.locator("#explorer-scale span").all()
        boxes, values = [t.bounding_box() for t in ticks], [t.text_content() for t in ticks]
        assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes))
        middles = [box["x"] + box["width"] / 2 for box in boxes]
        scale = np.polyfit([float(v.replace("\N{MINUS SIGN}", "-")) for v in values], middles, 1)
        bar = shown.locator("#explorer .sum .bar").bounding_box()
        ends = sorted([np.log(5), float(shown.evaluate(READ)["steps"][-1]["total"])])
        assert [bar["x"], bar["x"] + bar["width"]] == pytest.approx(np.polyval(scale, ends), abs=1.5)
        assert (
            shown.is_visible("#explorer-message")
            != shown.is_visible("#explorer-printed")
            == (media == "print")
        )
        assert shown.text_content("#explorer-printed") == message


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "kind"), [("ab", "multinomial"), ("abc", "bernoulli")])
def test_ties_go_as_in_predict(browse, tmp_path, monkeypatch, classes, kind):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayes_ppl.report.classifier.plates", lambda *_: [])
    rows = [(label, f"{label}{label} {label}{i} hello") for label in classes for i in range(7)]
    pd.DataFrame(rows, columns=["y", "text"]).to_csv("a.csv", index=False)
    messages = ["unknown", "hello", "aa bb", "bb cc", "bb b1 aa a2", "cc c3 c4 bb b1 b2 aa a5 a6"]
    pd.DataFrame({"text": messages}).to_csv("new.csv", index=False)
    options = f"--target y --text text --kind {kind} --calibration none --predict new.csv --out out"
    assert main(["classify", "a.csv", *options.split()]) == 0
    shown = browse(tmp_path / "out" / "report.html")
    for row in pd.read_csv("out/predictions.csv").itertuples():
        shown.fill("#explorer-message", row.text)
        assert shown.text_content("#explorer-verdict") == row.predicted
