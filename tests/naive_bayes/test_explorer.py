"""The evidence explorer, in a browser, gives the Python classifier's numbers."""

import numpy as np
import pytest
from scipy.special import expit

from analyses import toy_corpora
from bayes_ppl.decisions import Costs, evaluate
from bayes_ppl.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB, TextNB
from bayes_ppl.report.classifier import page

SPAM = {"spam": toy_corpora.SPAM + "café straße नमस्ते ΟΔΟΣ constructor İstanbul 2²", "ham": toy_corpora.HAM}
MESSAGES = [
    "",
    "FREE free, free!! lunch at the zeppelin's orbit",
    "cafe\u0301 Straße नमस्ते ΟΔΟΣ __proto__ constructor İstanbul 2²",
    "🎉x <img src=x> \U0001d4b3\U0001d4b4 \U0001d4b3",
    toy_corpora.HAM + toy_corpora.TOPICS["space"],
]
READ = """() => ({
  steps: [...document.querySelectorAll("#explorer li")].map((li) => [li.dataset.word, +li.dataset.value]),
  chances: [...document.querySelectorAll("#explorer-chances strong")].map((each) => +each.dataset.value),
  verdict: document.getElementById("explorer-verdict").textContent,
  ignored: document.getElementById("explorer-ignored").textContent,
})"""


def assert_same(shown, held, classifier, model, message):
    got, shares = shown.evaluate(READ), model.predict_proba([message])
    a, b = (held.positive, None) if held.positive else held.classes[np.argsort(-shares[0])[:2]]
    why, k = classifier.explain(message, towards=a, against=b), held.classes.tolist().index(a)
    terms = dict(zip(why.features, why.terms, strict=True))
    assert got["steps"][0][1] == pytest.approx(why.prior, abs=1e-9)
    assert got["steps"][-1][1] == pytest.approx(why.log_odds, abs=1e-9)
    assert [value for word, value in got["steps"] if word] == pytest.approx(
        [terms[w] for w, _ in got["steps"] if w]
    )
    assert got["chances"][0] == pytest.approx(classifier.predict_proba([message])[0, k], abs=1e-9)
    assert got["chances"][-1] == pytest.approx(shares[0, k], abs=1e-9)
    assert got["verdict"] == held.decide(shares)[0]
    assert got["ignored"] == (", ".join(why.ignored) or "none")


@pytest.mark.parametrize(
    ("corpus", "kind", "options"),
    [
        (SPAM, MultinomialNB, {"calibration": "platt", "costs": Costs(false_positive=4, false_negative=1)}),
        (SPAM, BernoulliNB, {"calibration": "isotonic", "positive": "ham"}),
        (SPAM, ComplementNB, {"calibration": None}),
        (toy_corpora.TOPICS, MultinomialNB, {"calibration": "platt"}),
        (toy_corpora.TOPICS, ComplementNB, {}),
    ],
    ids=["multinomial", "bernoulli", "complement", "topics", "calibration left out"],
)
def test_typing_tapping_and_sliding_match_python(browse, corpus, kind, options):
    held = evaluate(TextNB(kind()), *toy_corpora.labelled(corpus), folds=2, **options)
    shown = browse(page(held, []), width=360)
    box, verdict = (shown.locator(f"#explorer-{part}").bounding_box() for part in ("message", "verdict"))
    assert 0 < verdict["y"] - box["y"] - box["height"] < 40
    for message in MESSAGES:
        shown.fill("#explorer-message", message)
        assert_same(shown, held, held.classifier, held.model, message)
    shown.click("#explorer-clear")
    chip = shown.locator("#explorer-words button").last
    chip.click(click_count=2)
    message = f"{chip.text_content()} {chip.text_content()}"
    assert shown.input_value("#explorer-message") == message
    shown.fill("#explorer-prior", "-3")
    moved, old = held.classes == (held.positive or held.classes[0]), held.classifier.classifier_.class_prior_
    prior = np.where(moved, expit(-3), old * expit(3) / old[~moved].sum())
    assert_same(shown, held, held.classifier.rebase(prior), held.model.rebase(prior), message)
    shown.click("#explorer-reset")
    assert_same(shown, held, held.classifier, held.model, message)


@pytest.mark.parametrize("settings", [{"alpha": 0}, {"estimate": "predictive"}])
def test_a_classifier_without_fixed_finite_weights_gets_a_reason_instead(settings):
    held = evaluate(TextNB(MultinomialNB(**settings)), *toy_corpora.labelled(SPAM), calibration=None)
    assert "There is no explorer" in page(held, [])
