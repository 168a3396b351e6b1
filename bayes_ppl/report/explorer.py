"""The live panel of a text classifier's report, which repeats the classifier's sums in the browser."""

from __future__ import annotations

import base64
import dataclasses
from importlib.resources import files
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.decisions.calibration.evaluation import TIE, Evaluation
from bayes_ppl.decisions.thresholds import in_percent
from bayes_ppl.naive_bayes import BernoulliNB
from bayes_ppl.naive_bayes.labelled import position
from bayes_ppl.naive_bayes.likelihood import with_vetoes
from bayes_ppl.naive_bayes.text import marks
from bayes_ppl.report.page import Page

#: The most word weights that a page carries; this many take about 21 MB.
MOST_WEIGHTS = 2_000_000
MOST_SUGGESTIONS, MOST_EXAMPLES = 36, 3


def _packed(table: Array) -> str:
    """Return classes-by-words logarithms, less the first class's, word by word as base64 doubles."""
    return base64.b64encode((table[1:] - table[0]).T.astype("<f8").tobytes()).decode()


def _examples(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Return titled messages made of telling words, as the page must hold no real one."""
    words: dict[Any, list[str]] = {}
    for row in evaluation.classifier.telling_features(4, by="evidence").records():
        words.setdefault(row["class"], []).append(row["feature"])
    labels = sorted(words, key=lambda label: label != evaluation.positive)[:MOST_EXAMPLES]
    examples = [(f"Like {label}", " ".join(words[label])) for label in labels]
    if len(labels) < 2:
        return examples
    first, second = (words[label] for label in labels[:2])
    mixed = [
        " ".join(first[:i] + second[:j]) for i in range(len(first), 0, -1) for j in range(len(second), 0, -1)
    ]
    closest = evaluation.model.predict_proba(mixed).max(axis=1).argmin()
    return [*examples, ("Mixed signals", mixed[closest])]


def _numbers(evaluation: Evaluation, tables: list[Array]) -> dict[str, Any]:
    text, classes = evaluation.classifier, evaluation.classes
    inner, positive = text.classifier_, evaluation.positive
    each = max(1, min(12, MOST_SUGGESTIONS // len(classes)))
    maps = getattr(evaluation.model, "maps_", None)
    return {
        "classes": [str(label) for label in classes],
        # Calibrated probabilities hold the rows' base rates, whatever prior the classifier itself has.
        "prior": (evaluation.model if maps else inner).class_prior_.tolist(),
        "ownPrior": inner.class_prior_.tolist(),
        "tie": TIE,
        "examples": _examples(evaluation),
        "positive": None if positive is None else position("positive", positive, classes),
        "threshold": evaluation.threshold,
        "thresholdText": in_percent(evaluation.threshold),
        "vocabulary": " ".join(text.vocabulary_),
        "marks": marks(),
        "present": _packed(tables[0]),
        "absent": _packed(tables[1]) if len(tables) > 1 else None,
        "binarize": getattr(inner, "binarize", None) or 0,
        "maps": maps and [dataclasses.asdict(each) for each in maps],
        "suggestions": [
            [str(row["class"]), row["feature"]]
            for row in text.telling_features(each).records()[:MOST_SUGGESTIONS]
        ],
    }


def add_explorer(page: Page, evaluation: Evaluation) -> None:
    """Add the evidence explorer of a ``TextNB``, or a sentence that says why there is none."""
    inner = evaluation.classifier.classifier_
    tables = [inner.feature_log_prob_]
    if isinstance(inner, BernoulliNB):
        tables.append(with_vetoes(inner._likelihood.logs()[1]))
    elif inner.estimate == "predictive":
        page.text("There is no explorer for the full predictive, in which a word has no fixed weight.")
        return
    if not all(np.isfinite(table).all() for table in [*tables, inner.class_log_prior_]):
        page.text("There is no explorer for a classifier with probabilities of zero. Smooth it with alpha.")
    elif (size := sum(table[1:].size for table in tables)) > MOST_WEIGHTS:
        page.text(f"There is no explorer: it would need {size:,} weights, and a page holds {MOST_WEIGHTS:,}.")
    else:
        folder = files("bayes_ppl.report") / "templates"
        markup, script, style = (
            (folder / f"explorer.{end}").read_text("utf-8") for end in ("html", "js", "css")
        )
        page.panel(markup, script=script, style=style, data={"explorer-data": _numbers(evaluation, tables)})
