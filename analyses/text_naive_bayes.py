"""How much smoothing does a spam filter need, and when is it too sure of itself?

``--corpus FILE`` uses a real corpus of two classes, with columns ``text`` and ``label``, for the spam.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from sklearn import naive_bayes as scikit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from analyses import toy_corpora
from analyses.runner import Analysis, options, show
from bayes_ppl import Table
from bayes_ppl.decisions import Evaluation, evaluate, log_loss, rebase
from bayes_ppl.io.reader import read_table
from bayes_ppl.naive_bayes import MultinomialNB, TextNB, smoothing_path
from bayes_ppl.naive_bayes.text import words
from bayes_ppl.plots import classifier, evidence
from bayes_ppl.plots.style import DATA, Captioned, canvas

DISGUISED = 30
ESTIMATES: dict[str, dict[str, Any]] = {
    "maximum likelihood": {"estimate": "ml"},
    "posterior mean, alpha 0.1": {"alpha": 0.1},
    "posterior mean, alpha 1": {"alpha": 1},
    "posterior mean, alpha 2": {"alpha": 2},
    "MAP, alpha 2": {"alpha": 2, "estimate": "map"},
    "predictive, alpha 1": {"estimate": "predictive"},
}


def gap_to_scikit_learn(texts: Any, labels: Any) -> float:
    """Return the largest difference in probability on the odd rows, having learnt from the even ones."""
    models = (TextNB(), make_pipeline(CountVectorizer(), scikit.MultinomialNB()))
    ours, theirs = (model.fit(texts[::2], labels[::2]).predict_proba(texts[1::2]) for model in models)
    return float(np.abs(ours - theirs).max())


def mistakes(held: Evaluation, texts: Any) -> Table:
    """Return the surest mistakes, by row number, each with the word that misled most."""
    happened, given = held.outcomes()
    wrong = np.flatnonzero(happened != (given > 0.5))
    wrong = wrong[np.argsort(-np.abs(given - happened)[wrong])][:8]
    misled = []
    for row in wrong:
        train = held.fold != held.fold[row]
        why = TextNB().fit(texts[train], held.y[train]).explain(texts[row], against=held.y[row])
        misled.append(why.features[why.terms.argmax()] if why.features else None)
    return Table(
        {"row": wrong + 1, "truth": held.y[wrong], f"P({held.positive})": given[wrong], "misled by": misled}
    )


def shifts(held: Evaluation, texts: Any) -> Table:
    """Score the held-out rows with ten times as much ham, and with the spam's most telling words misspelt."""
    happened, given = held.outcomes()
    rows = np.repeat(np.arange(len(texts)), np.where(happened, 1, 10))
    misspelt = given.copy()
    for fold in np.unique(held.fold):
        model, spam = (
            TextNB().fit(texts[held.fold != fold], held.y[held.fold != fold]),
            happened & (held.fold == fold),
        )
        telling = model.telling_features(DISGUISED)
        hidden = set(telling["feature"][telling["class"] == held.positive])
        changed = [" ".join(word + "_zq" * (word in hidden) for word in words(text)) for text in texts[spam]]
        misspelt[spam] = model.predict_proba(changed)[:, held.classes == held.positive].ravel()
    cases = {
        "none": (happened, given),
        "ten times the ham": (happened[rows], given[rows]),
        "ten times the ham, rebased": (
            happened[rows],
            rebase(given[rows], old=happened.mean(), new=happened[rows].mean()),
        ),
        "telling spam words misspelt": (happened, misspelt),
    }
    return Table(
        {
            "shift": list(cases),
            "precision": [y[p > 0.5].mean() for y, p in cases.values()],
            "recall": [(p[y] > 0.5).mean() for y, p in cases.values()],
            "log_loss": [log_loss(y, p) for y, p in cases.values()],
        }
    )


def echo() -> tuple[list[float], Captioned]:
    """Return P(spam) for a phrase of 1 to 5 words that always come together, in 3 of 4 cases in spam."""
    spam = np.repeat([True, False], 400)
    phrase = np.concatenate([np.arange(400) < 300, np.arange(400) < 100])
    claimed = []
    for length in range(1, 6):
        counts = np.column_stack([*[phrase] * length, 100 - length * phrase])
        claimed.append(float(MultinomialNB().fit(counts, spam).predict_proba([[1] * length + [0]])[0, 1]))
    figure, (axes,) = canvas(size=(6, 3.2))
    axes.plot(range(1, 6), claimed, "o-", label="Naive Bayes claims")
    axes.axhline(spam[phrase].mean(), color=DATA, linestyle="--", label="true share of spam")
    axes.set(
        xlabel="words that always come together",
        ylabel="probability of spam",
        xticks=range(1, 6),
        ylim=(0.5, 1.02),
    )
    axes.legend(frameon=False, loc="lower right")
    return claimed, Captioned(
        "echo", figure, "Words that always come together are one piece of evidence, counted many times."
    )


def analyse(quick: bool, corpus: Path | None = None) -> Analysis:
    texts, labels = map(np.array, toy_corpora.labelled({"spam": toy_corpora.SPAM, "ham": toy_corpora.HAM}))
    if corpus:
        sheet = read_table(corpus)
        texts, labels = sheet.labels("text"), sheet.labels("label")
    classes, sizes = np.unique(labels, return_counts=True)
    spam = classes[sizes.argmin()]
    held = {
        name: evaluate(TextNB(MultinomialNB(**settings)), texts, labels, calibration=None, positive=spam)
        for name, settings in ESTIMATES.items()
    }
    scores = {name: each.scores() for name, each in held.items()}
    usual, topics = held["posterior mean, alpha 1"], toy_corpora.labelled(toy_corpora.TOPICS)
    by_topic = evaluate(TextNB(), *topics, calibration=None)
    alphas = np.geomspace(0.01, 10, 7 if quick else 19)
    path = smoothing_path(TextNB(), texts, labels, alphas, positive=spam)
    gap = max(gap_to_scikit_learn(texts, labels), gap_to_scikit_learn(*topics))
    shifted, (claimed, echo_plate) = shifts(usual, texts), echo()
    bare, smooth = scores["maximum likelihood"], scores["posterior mean, alpha 1"]
    metrics = {
        key: [each[key] for each in scores.values()]
        for key in ("accuracy", "precision", "recall", "log_loss")
    }
    # The share of each class that is classed rightly, at each alpha.
    others = (path.accuracy * len(texts) - path.recall * sizes.min()) / sizes.max()
    rest, least = classes[classes != spam][0], path.log_loss.argmin()
    gainer = spam if path.recall[-1] - path.recall[0] > others[-1] - others[0] else rest
    unbounded = f"{bare['log_loss']:.2f}".replace("inf", "infinity")
    source = "come from one corpus" if corpus else "are made up and model-labelled"
    return Analysis(
        name="text_naive_bayes",
        question="How much smoothing does a spam filter need, and when is it too sure of itself?",
        model=(
            "Multinomial Naive Bayes with a Dirichlet prior, since messages are counts of mostly rare words. "
            "Unless another is named, the estimate is the posterior mean under alpha 1."
        ),
        finding=(
            f"Held-out accuracy is {smooth['accuracy']:.0%} on spam and {by_topic.scores()['accuracy']:.0%} "
            f"on three topics, with probabilities within {max(gap, 1e-12):.0e} of scikit-learn's. Maximum "
            f"likelihood gets {bare['accuracy']:.0%}, but a log loss of {unbounded} against "
            f"{smooth['log_loss']:.2f} for MAP at alpha 2, which is the mean at alpha 1. Two words that "
            f"always come together turn a true 75% into {claimed[1]:.0%}. As alpha goes from "
            f"{alphas[0]:g} to {alphas[-1]:g}, the recall of {spam} goes from {path.recall[0]:.0%} to "
            f"{path.recall[-1]:.0%} and that of {rest} from {others[0]:.0%} to {others[-1]:.0%}, so "
            f"smoothing favours {gainer}. Too little lets one sighting of a word decide (variance: log loss "
            f"{path.log_loss[0]:.2f}), and too much makes all words alike (bias: {path.log_loss[-1]:.2f}); "
            f"the loss is least, {path.log_loss[least]:.2f}, at alpha {alphas[least]:.2g}."
        ),
        decision=(
            f"Always smooth; alpha {path.best_alpha:.2g} was most accurate on the grid. With ten times the "
            f"ham, precision is {shifted['precision'][1]:.0%}, or {shifted['precision'][2]:.0%} after "
            f"rebasing the prior. Misspelling the {DISGUISED} most telling spam words takes recall from "
            f"{shifted['recall'][0]:.0%} to {shifted['recall'][3]:.0%}."
        ),
        preprocessing=(
            "Lower-case words of two or more letters; five folds, with repeated messages kept together."
        ),
        limits=(
            f"The {len(texts):,} messages {source}, and one is {100 / len(texts):.2g} points of accuracy. "
            "The best alpha is scored on the folds that chose it."
        ),
        tables={
            "Estimates and smoothing, held out": Table({"estimate": list(scores), **metrics}),
            "Smoothing on a grid": path.table(),
            "The surest mistakes": mistakes(usual, texts),
            "Shifts after training": shifted,
            "Topics, held out": by_topic.confusion().table(),
        },
        figures=[
            evidence.smoothing(path),
            echo_plate,
            evidence.waterfall(
                usual.model.explain("Free cash prize, call me at lunch for your free zeppelin", towards=spam)
            ),
            evidence.telling_features(by_topic.model.telling_features(6)),
            classifier.confusion_matrix(usual.confusion()),
        ],
    )


if __name__ == "__main__":
    parser = options()
    parser.add_argument("--corpus", type=Path, help="a table with the columns text and label")
    chosen = parser.parse_args()
    show(analyse(chosen.quick, chosen.corpus), chosen.out, chosen.format)
