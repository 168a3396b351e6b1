"""Naive Bayes on examples small enough to check by hand, and then on a table of mixed columns."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from analyses.runner import Analysis, main
from bayes_ppl import Table, data
from bayes_ppl.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MixedNB
from bayes_ppl.plots import evidence
from bayes_ppl.plots.style import Captioned, canvas

SIGNS = ["high amount", "new address", "early hour"]
MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
LABELS = ["island", "sex"]


def veto() -> Table:
    """Score a payment with all three signs, when none of 20 past frauds came at an early hour."""
    fraud, honest = np.arange(20)[:, None] < [14, 16, 0], np.arange(980)[:, None] < [98, 147, 49]
    X, y = np.vstack([fraud, honest]), ["fraud"] * 20 + ["honest"] * 980
    models = [BernoulliNB(alpha=alpha).fit(X, y) for alpha in (0, 1)]
    return Table(
        {
            "alpha": [0, 1],
            "P(early hour | fraud)": [np.exp(model.feature_log_prob_[0, 2]) for model in models],
            "P(fraud | all three)": [model.predict_proba([[1, 1, 1]])[0, 0] for model in models],
        }
    )


def rivals() -> dict[str, Any]:
    """Return the classifiers to compare. All but the first and third need missing numbers filled in."""

    def columns(numeric: Any, labelled: Any, model: Any) -> Any:
        return make_pipeline(make_column_transformer((numeric, MEASURES), (labelled, LABELS)), model)

    bins = make_pipeline(SimpleImputer(), KBinsDiscretizer(4, encode="ordinal", strategy="uniform"))
    scaled, indicators = (
        make_pipeline(SimpleImputer(), StandardScaler()),
        OneHotEncoder(handle_unknown="ignore"),
    )
    halves = [
        ("numbers", columns("passthrough", "drop", GaussianNB())),
        ("labels", columns("drop", "passthrough", CategoricalNB())),
    ]
    return {
        "mixed Naive Bayes": MixedNB(),
        "binned Naive Bayes": columns(bins, "passthrough", CategoricalNB()),
        "stacked Naive Bayes": StackingClassifier(halves, LogisticRegression(), cv=3),
        "logistic regression": columns(scaled, indicators, LogisticRegression()),
        "decision tree": columns(scaled, indicators, DecisionTreeClassifier(random_state=0)),
        "nearest neighbours": columns(scaled, indicators, KNeighborsClassifier()),
    }


def contest(X: pd.DataFrame, y: pd.Series, repeats: int) -> Table:
    """Return each rival's held-out accuracy and the processor time of one fit."""
    splits = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0).split(X, y))
    results = []
    for model in rivals().values():
        runs = []
        for train, test in splits:
            start = time.process_time()
            fitted = clone(model).fit(X.iloc[train], y.iloc[train])
            runs.append((1000 * (time.process_time() - start), fitted.score(X.iloc[test], y.iloc[test])))
        results.append((np.median(runs, axis=0)[0], np.mean(runs, axis=0)[1]))
    milliseconds, accuracy = np.transpose(results)
    return Table({"model": list(rivals()), "accuracy": accuracy, "fit (ms)": milliseconds})


def costs(results: Table) -> Captioned:
    """Draw each rival's accuracy beside the time of one fit."""
    figure, (left, right) = canvas(1, 2, size=(7, 2.8), sharey=True)
    left.plot(100 * results["accuracy"], results["model"], "o")
    right.bar_label(right.barh(results["model"], results["fit (ms)"], 0.6), fmt="%.0f", padding=3, fontsize=8)
    left.set(xlabel="held-out accuracy (%)", yinverted=True)
    right.set(xlabel="processor time of one fit (ms)", xmargin=0.15)
    return Captioned("accuracy-and-time", figure, "Six classifiers on the penguins, over five folds.")


def batches(X: pd.DataFrame, y: pd.Series) -> tuple[float, Captioned]:
    """Learn 20 rows at a time; return the final gap to one fit, and the learning curve."""
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [104])
    model, accuracy = MixedNB(), []
    for rows in train.reshape(-1, 20):
        model.partial_fit(X.iloc[rows], y.iloc[rows], classes=y.unique())
        accuracy.append(model.score(X.iloc[test], y.iloc[test]))
    gap = np.abs(model.predict_proba(X) - MixedNB().fit(X.iloc[train], y.iloc[train]).predict_proba(X)).max()
    figure, (axes,) = canvas(size=(6, 3.2))
    axes.plot(20 * np.arange(1, len(accuracy) + 1), accuracy, "o-")
    axes.set(xlabel="penguins seen", ylabel=f"accuracy on {len(test)} others")
    return float(gap), Captioned("batches", figure, "Held-out accuracy after each batch of 20 penguins.")


def analyse(quick: bool) -> Analysis:
    chances = {"fraud": [0.7, 0.8, 0.5], "honest": [0.1, 0.15, 0.05]}
    fraud = BernoulliNB.from_probabilities({"fraud": 0.02, "honest": 0.98}, chances, SIGNS)
    first, second = (fraud.explain(row, towards="fraud") for row in ([1, 1, 0], [0, 1, 1]))
    clients = pd.DataFrame(
        {
            "score": [8.1, 6.5, 9.0, 7.2, 4.5, 5.5, 6.0],
            "answer": ["yes", "yes", "no", "yes", "no", "yes", "no"],
        }
    )
    kinds, client = list("SSSSPPP"), {"score": 7.5, "answer": "no"}
    mixed = MixedNB().fit(clients, kinds).explain(client, towards="S")
    distances = make_column_transformer((StandardScaler(), ["score"]), (OneHotEncoder(), ["answer"]))
    neighbours = make_pipeline(distances, KNeighborsClassifier(3)).fit(clients, kinds)
    votes = 3 * neighbours.predict_proba(pd.DataFrame([client]))[0, 1]
    X = pd.read_csv(data.path("penguins"))
    y = X.pop("species")
    cure, results, (gap, learning) = veto(), contest(X, y, 1 if quick else 4), batches(X, y)
    accuracy = results["accuracy"]
    return Analysis(
        name="naive_bayes_by_hand",
        question="What does Naive Bayes compute, and how does it fare on a table of mixed columns?",
        model=(
            "Bernoulli Naive Bayes for three signs of fraud; numbers and labels together for penguin "
            "species. Labels have posterior means under alpha 1, and numbers plug-in means and variances."
        ),
        finding=(
            f"A high amount and a new address raise the chance of fraud from 2% to {first.probability:.1%}. "
            "A sign seen in none of 20 frauds vetoes fraud, until alpha 1 restores "
            f"{cure['P(fraud | all three)'][1]:.0%}. From seven made-up clients of kinds S and P, one "
            f"with a score of 7.5 and the answer no is an S with probability {mixed.probability:.3f}, as are "
            f"{votes:.0f} of its 3 nearest neighbours. On penguins, native columns get {accuracy[0]:.1%} "
            f"right, bins {accuracy[1]:.1%} and stacking {accuracy[2]:.1%}; logistic regression gets "
            f"{accuracy[3]:.1%}, a tree {accuracy[4]:.1%} and nearest neighbours {accuracy[5]:.1%}."
        ),
        decision=(
            "Use native columns for a first model that needs no preparation and learns in batches (within "
            f"{max(gap, 1e-12):.0e} of one fit). Logistic regression differs by "
            f"{100 * (accuracy[3] - accuracy[0]):+.1f} points, but must be refitted."
        ),
        preprocessing=(
            "None for mixed Naive Bayes. The others fill missing numbers, and bin, scale or encode, within "
            "each fold."
        ),
        limits=(
            f"No rival is tuned, and among {len(y)} penguins one is {100 / len(y):.1f} points of accuracy. "
            "Fit times include preparation."
        ),
        tables={
            "Penguins, five folds": results,
            "Fraud: high amount, new address, not early": first.table(),
            "Fraud: low amount, new address, early": second.table(),
            "The zero-count veto and its cure": cure,
            "A score of 7.5 and the answer no": mixed.table(),
        },
        figures=[
            evidence.waterfall(first),
            evidence.bells(MixedNB().fit(X, y), X, y),
            learning,
            costs(results),
            replace(evidence.waterfall(mixed), name="client"),
        ],
    )


if __name__ == "__main__":
    main(analyse)
