"""The report on a classifier: its held-out evaluation in plain words, figures, and the page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl import naive_bayes as nb
from bayes_ppl.core.table import Table
from bayes_ppl.decisions.calibration.classifier import innermost
from bayes_ppl.decisions.calibration.evaluation import BASE_RATE, Evaluation
from bayes_ppl.decisions.calibration.intervals import Intervals
from bayes_ppl.decisions.calibration.scores import reliability
from bayes_ppl.decisions.thresholds import by_threshold, in_percent
from bayes_ppl.report.explorer import add_explorer
from bayes_ppl.report.page import Answer, Page

if TYPE_CHECKING:
    from bayes_ppl.plots.style import Captioned

POSTERIOR = r"P(c \mid x) \propto P(c) \prod_j P(x_j \mid c)"
NORMAL = r"x_j \mid c \sim \mathrm{Normal}(\mu_{cj}, \sigma_{cj}^2)"
DIRICHLET = r"\theta_c \sim \mathrm{Dirichlet}(\alpha)"
LEVELS = [
    r"x_j \mid c \sim \mathrm{Categorical}(\theta_{cj})",
    r"\theta_{cj} \sim \mathrm{Dirichlet}(\alpha)",
]
EQUATIONS = {
    nb.GaussianNB: [POSTERIOR, NORMAL],
    nb.CategoricalNB: [POSTERIOR, *LEVELS],
    nb.MixedNB: [POSTERIOR, NORMAL, *LEVELS],
    nb.BernoulliNB: [
        POSTERIOR,
        r"x_j \mid c \sim \mathrm{Bernoulli}(\theta_{cj})",
        r"\theta_{cj} \sim \mathrm{Beta}(\alpha, \alpha)",
    ],
    nb.MultinomialNB: [r"P(c \mid x) \propto P(c) \prod_j \theta_{cj}^{x_j}", DIRICHLET],
    nb.ComplementNB: [
        r"\mathrm{score}(c) = -\sum_j x_j \log \theta_{\bar{c}j}",
        DIRICHLET.replace("_c", r"_{\bar{c}}"),
    ],
}
#: A calibration error above this many times what chance gives, and above the floor, is called out.
NOISE_FACTOR, ERROR_FLOOR = 2.0, 0.03


def _usefulness(evaluation: Evaluation) -> Answer:
    scores, matrix, size = evaluation.scores(), evaluation.confusion(), len(evaluation.y)
    shares = matrix.counts.sum(axis=1) / size
    ends = evaluation.intervals()
    details = [
        f"The 95% interval is {ends['accuracy'][0]:.1%} to {ends['accuracy'][1]:.1%}. "
        f"Always guessing {matrix.classes[shares.argmax()]} would get {shares.max():.1%} right.",
        f"Its AUC is {scores['auc']:.3f} ({ends['auc'][0]:.3f} to {ends['auc'][1]:.3f}); chance gives 0.5.",
    ]
    if (positive := evaluation.positive) is not None:
        flagged = f"{scores['precision']:.1%} of the rows that it calls {positive} really are"
        flagged = f"it calls no row {positive}" if np.isnan(scores["precision"]) else flagged
        details.append(f"It finds {scores['recall']:.1%} of the rows that are {positive}, and {flagged}.")
    if costs := evaluation.costs:
        details.append(f"These decisions are at the costs' threshold, {in_percent(costs.threshold)}.")
    return Answer("How often is it right?", f"{scores['accuracy']:.1%} of {size:,} held-out rows", details)


def _effect_of_calibration(evaluation: Evaluation) -> str:
    raw, now = (evaluation.scores(version)["log_loss"] for version in ("raw", "calibrated"))
    if not evaluation.model.maps_:
        own = (
            f"They are the classifier's own, as calibration did not clearly help; the log loss is {raw:.3g}."
        )
        return own if now == raw else f"{own} Some folds did calibrate, which gives {now:.3g} when held out."
    if np.isclose(now, raw, rtol=0.01, atol=0):
        return f"Calibration made almost no difference: the log loss is {now:.3g}."
    if now < raw:
        return f"Calibration made them better: the log loss fell from {raw:.3g} to {now:.3g}."
    return (
        f"Calibration made them worse on the held-out rows: the log loss rose from {raw:.3g} to {now:.3g}. "
        "For the raw ones, use --calibration none (in Python, calibration=None)."
    )


def _trust(evaluation: Evaluation) -> Answer:
    question = "Can its probabilities be trusted?"
    if not evaluation.beats_base_rate:
        ours, base = (evaluation.scores(version)["log_loss"] for version in (None, BASE_RATE))
        detail = (
            "On held-out rows it does no better, beyond chance, than giving every row the base rates: "
            f"its log loss is {ours:.3g}, and theirs {base:.3g}. It needs more rows, or other features."
        )
        return Answer(question, "No, it has learnt nothing", [detail], "bad")
    bins = reliability(*evaluation.outcomes())
    # The mean gap that binomial noise leaves when the probabilities are exactly right.
    spread = np.sqrt(2 / np.pi * bins.counts * np.clip(bins.predicted * (1 - bins.predicted), 0, None))
    noise, size = np.nansum(spread) / len(evaluation.y), evaluation.groups.max() + 1
    if size < len(evaluation.y):  # Rows of one group err together, and so leave more.
        residuals = Intervals(evaluation.groups).gap_noise(*evaluation.outcomes())
        noise = max(noise, np.sqrt(2 / np.pi * np.square(residuals).sum(axis=0)).sum())
    details = [
        f"On held-out rows, predicted and observed shares differ by {100 * bins.error:.1f} percentage points "
        f"on average; chance alone would leave about {100 * noise:.1f}."
    ]
    if evaluation.version == "calibrated":
        details.append(_effect_of_calibration(evaluation))
    else:
        details.append("No calibration was fitted, and Naive Bayes tends to be overconfident.")
    if bins.error > max(ERROR_FLOOR, NOISE_FACTOR * noise):
        return Answer(question, "Only roughly", details, "bad")
    if size < 100 or noise > 2 * ERROR_FLOOR:
        return Answer(question, "Too few rows to tell", details, "unsure")
    return Answer(question, "Yes, on average", details, "good")


def answers(evaluation: Evaluation) -> list[Answer]:
    """Return how good the classifier is, whether to trust its probabilities and, given costs, what to do."""
    found = [_usefulness(evaluation), _trust(evaluation)]
    if costs := evaluation.costs:
        happened, given = evaluation.outcomes()
        blind = min(costs.false_negative * happened.mean(), costs.false_positive * (1 - happened.mean()))
        details = [
            f"A false positive costs {costs.false_positive:g} and a false negative {costs.false_negative:g}.",
            f"Mistakes then cost {costs.expected(happened, given):.3g} per row, against "
            f"{costs.expected(happened, given, 0.5):.3g} at a threshold of 50%, and {blind:.3g} for the "
            "cheaper of flagging all rows or none.",
        ]
        rule = f"Flag {evaluation.positive} above a probability of {in_percent(costs.threshold)}"
        found.append(Answer("What should be done?", rule, details))
    return found


def plates(evaluation: Evaluation, X: Any = None) -> list[Captioned]:
    """Return the report's figures. ``X``, the evaluated rows, adds histograms of numeric columns."""
    from bayes_ppl.plots.style import own_settings

    with own_settings():
        return list(_plates(evaluation, X))


def _plates(evaluation: Evaluation, X: Any) -> Iterator[Captioned]:
    from bayes_ppl.plots import classifier, evidence

    yield from classifier.plates(evaluation)
    model = evaluation.classifier
    if hasattr(model, "telling_features") and len(telling := model.telling_features()):
        yield evidence.telling_features(telling)
    if X is not None and hasattr(model, "gaussian_likelihood") and model.gaussian_likelihood()[0].used.any():
        yield evidence.bells(model, X, evaluation.y)


def tables(evaluation: Evaluation) -> dict[str, Table]:
    """Return the tables of the held-out results by title."""
    found = {"Metrics": evaluation.table(), "By class": evaluation.by_class()}
    if evaluation.positive is not None:
        cuts = np.unique([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, evaluation.threshold])
        found["By threshold"] = by_threshold(*evaluation.outcomes(), cuts)
    return found


def page(
    evaluation: Evaluation,
    figures: Sequence[Captioned] | None = None,
    *,
    title: str = "Naive Bayes classifier",
    notes: Sequence[str] = (),
    facts: Mapping[str, object] | None = None,
) -> str:
    """Return the self-contained report. ``facts``, such as the seed and versions, close the page."""
    model, inner = evaluation.classifier, innermost(evaluation.classifier)
    kind = type(inner).__name__
    report = Page(
        title, f"{kind} with {len(evaluation.classes):,} classes, fitted to {len(evaluation.y):,} rows"
    )
    report.answers(answers(evaluation))
    if notes:
        report.bullets(notes)
    if isinstance(model, nb.TextNB):
        report.heading("Evidence explorer")
        add_explorer(report, evaluation)
    report.heading("Model")
    report.text(
        "Features are taken to be independent given the class, so evidence that overlaps counts twice."
    )
    report.maths(EQUATIONS.get(type(inner), [POSTERIOR]))
    maps = getattr(evaluation.model, "maps_", None)
    settings = {name: value for name, value in inner.get_params().items() if np.isscalar(value)}
    report.facts(
        settings | {"calibration": f"{type(maps[0]).__name__}, on held-out log-odds" if maps else "none"}
    )
    prior = evaluation.model.class_prior_ if maps else inner.class_prior_
    report.table(Table({"class": inner.classes_.tolist(), "prior": prior}), "Class prior")
    if hasattr(inner, "types_"):
        report.table(Table({"column": list(inner.types_), "type": list(inner.types_.values())}), "Columns")
    report.heading("Held-out results")
    for name, table in tables(evaluation).items():
        report.table(table, name)
    if hasattr(model, "telling_features"):
        report.table(model.telling_features(), "Most telling features")
    report.heading("Figures")
    for plate in plates(evaluation) if figures is None else figures:
        report.figure(plate)
    if facts:
        report.heading("Seed and versions")
        report.facts(facts)
    return report.html()
