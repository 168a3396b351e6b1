"""What a Naive Bayes classifier has learnt, and why it gave a row its class."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core.inputs import InputError, count, numbers, same_length
from bayes_ppl.core.table import Table, figure
from bayes_ppl.plots.lettering import literal, literals
from bayes_ppl.plots.style import DATA, PRIOR, SERIES, Captioned, canvas, legend_above, selection

if TYPE_CHECKING:
    from bayes_ppl.naive_bayes import Explanation, SmoothingPath

#: Figures that give each class a colour or a panel show this many of them.
MOST_CLASSES = 6
FOR, AGAINST = SERIES[1], SERIES[0]


def _signed(value: float) -> str:
    return f"{value:+.3g}" if math.isfinite(value) else "veto"


def waterfall(explanation: Explanation, most: int = 12) -> Captioned:
    """Draw how the prior and the ``most`` largest terms add up to the posterior log-odds."""
    table = explanation.table(most)
    ends = np.append(table["total"], explanation.log_odds)
    steps = np.append(table["log_odds"], explanation.log_odds)
    starts = np.concatenate([[0], ends[:-2], [0]])
    reach = 1.3 * max(1.0, np.abs(ends[np.isfinite(ends)]).max(initial=0))
    starts, ends = np.clip(starts, -reach, reach), np.clip(ends, -reach, reach)
    names = [
        name + ("" if value is None else f": {literal(figure(value), 14)}")
        for name, value in zip(literals(table.columns["feature"], 28), table.columns["value"], strict=True)
    ]
    colours = [PRIOR, *(FOR if step > 0 else AGAINST for step in steps[1:-1]), DATA]
    picture, (axes,) = canvas(size=(7, 1.4 + 0.3 * len(steps)))
    axes.use_sticky_edges = False
    rows = np.arange(len(steps))
    axes.barh(rows, ends - starts, left=starts, color=colours, height=0.62)
    axes.vlines(ends[:-1], rows[:-1] + 0.31, rows[1:] - 0.31, color=PRIOR, linewidth=0.8)
    axes.axvline(0, color=PRIOR, linewidth=0.8, linestyle=":")
    axes.set_yticks(rows, [*names, "(posterior)"])
    axes.set_ylim(len(steps) - 0.4, -0.6)
    amounts = axes.secondary_yaxis("right")
    amounts.set_yticks(rows, [_signed(step) for step in steps], fontsize=9)
    amounts.tick_params(length=0)
    amounts.spines["right"].set_visible(False)
    towards, against = literals([explanation.towards, explanation.against], 20)
    axes.set_xlabel(f"← {against}      log-odds (nats)      {towards} →")
    axes.set_title(
        f"Probability of {towards} against {against}: {figure(explanation.probability)}", fontsize=10
    )
    caption = (
        f"From the prior, each feature pushes the log-odds right, towards {explanation.towards}, or left, "
        f"towards {explanation.against}. The last bar is their sum, before any calibration."
    )
    return Captioned("waterfall", picture, caption)


def telling_features(table: Table) -> Captioned:
    """Draw a classifier's ``telling_features()`` on one scale, with a panel for each class."""
    labels = list(dict.fromkeys(table.columns["class"]))
    if not labels:
        raise InputError("table must list a feature that tells the classes apart; got none.")
    shown = labels[:MOST_CLASSES]
    longest, rows = max(list(table.columns["class"]).count(label) for label in shown), (len(shown) + 1) // 2
    picture, panels = canvas(rows, 2, size=(7.5, rows * (1.1 + 0.24 * longest)), count=len(shown))
    records = [record for record in table.records() if record["class"] in shown]
    records.sort(key=lambda record: -record["expected"])
    reach = max((record["expected"] for record in records if 0 < record["expected"] < math.inf), default=1)
    features, states = (
        dict(zip(whole := [record[key] for record in records], literals(whole, most), strict=True))
        for key, most in (("feature", 22), ("when", 16))
    )
    for axes, label, title, colour in zip(panels, shown, literals(shown, 24), SERIES, strict=False):
        own = [record for record in records if record["class"] == label]
        bars = axes.barh(range(len(own)), [min(r["expected"], 1.1 * reach) for r in own], color=colour)
        amounts = [f"{r['expected']:.2g}" if math.isfinite(r["evidence"]) else "veto" for r in own]
        axes.bar_label(bars, amounts, padding=3, fontsize=8)
        names = [
            features[r["feature"]] + ("" if r["when"] == "present" else f": {states[r['when']]}") for r in own
        ]
        axes.set_yticks(range(len(own)), names)
        axes.set(xlim=(0, 1.35 * reach), ylim=(longest - 0.4, -0.6), xlabel="expected evidence (nats)")
        axes.locator_params(axis="x", nbins=4)
        axes.set_title(f"For {title}", fontsize=10)
    caption = (
        f"The most telling feature is {records[0]['feature']}, for {records[0]['class']}. Bars share one "
        "scale, and give the evidence that a feature is expected to add for the class: its part in the "
        "Kullback-Leibler divergence of the class from the rest."
    )
    caption += selection(MOST_CLASSES, len(labels), "classes", "the first")
    return Captioned("telling-features", picture, caption)


def bells(classifier: Any, X: Any, y: Any, features: Sequence[Any] | None = None, most: int = 6) -> Captioned:
    """Draw each class's histogram under its fitted density, for a ``GaussianNB`` or ``MixedNB``.

    ``features`` are names or positions; by default, the ``most`` whose class means differ most.
    """
    if not hasattr(classifier, "gaussian_likelihood"):
        raise InputError(f"classifier must be a GaussianNB or a MixedNB; got {classifier!r:.60}.")
    fitted, columns = classifier.gaussian_likelihood()
    names = list(
        getattr(classifier, "feature_names_in_", [f"x{j}" for j in range(classifier.n_features_in_)])
    )
    order = np.argsort(-fitted.mean.var(axis=0) / fitted.variance.mean(axis=0), kind="stable")
    chosen = order[fitted.used[order]][: count("most", most, least=1)].tolist()
    if features is not None:
        place = {key: i for i, j in enumerate(columns.tolist()) if fitted.used[i] for key in (j, names[j])}
        chosen = [place.get(feature, -1) for feature in features]
    if not chosen or -1 in chosen:
        raise InputError(f"features must name numeric columns that vary; got features={features!r:.60}.")
    labels, width = np.asarray(y), min(len(chosen), 3 if len(chosen) > 4 else 2)
    height = -(-len(chosen) // width)
    picture, panels = canvas(height, width, size=(7.5, 0.6 + 2.3 * height), count=len(chosen))
    classes = dict(zip(classifier.classes_, literals(classifier.classes_, 20), strict=True))
    for axes, i, title in zip(
        panels, chosen, literals((names[columns[i]] for i in chosen), 30), strict=False
    ):
        name = names[columns[i]]
        if hasattr(X, "columns"):
            column = X[name if name in X.columns else X.columns[columns[i]]]
        else:
            column = (
                X[:, [columns[i]]].toarray()
                if hasattr(X, "toarray")
                else np.asarray(X, object)[:, columns[i]]
            )
        values = numbers(name, column, missing=True)
        same_length(X=values, y=labels)
        edges = np.histogram_bin_edges(values[~np.isnan(values)], 28)
        grid, top = np.linspace(edges[0], edges[-1], 300), 0.0
        curves = np.exp(fitted.log_density(grid[:, None], [i])[..., 0])
        for label, curve, colour in zip(classifier.classes_[:MOST_CLASSES], curves, SERIES, strict=False):
            if len(own := values[(labels == label) & ~np.isnan(values)]):
                heights = np.histogram(own, edges, density=True)[0]
                axes.stairs(heights, edges, fill=True, color=colour, alpha=0.3)
                top = max(top, heights.max())
            axes.plot(grid, curve, color=colour, label=classes[label])
        axes.set(xlabel=title, ylabel="density", ylim=(0, 1.08 * max(top, min(curves.max(), 2 * top))))
    legend_above(picture, 3)
    caption = "Each class's values (shaded) under the density fitted to them, in the data's own units."
    return Captioned(
        "bells", picture, caption + selection(MOST_CLASSES, len(classes), "classes", "the first")
    )


def smoothing(path: SmoothingPath) -> Captioned:
    """Draw held-out scores against the smoothing value."""
    picture, (left, right) = canvas(1, 2, size=(7.5, 3.2))
    order, positive = np.argsort(path.alphas), literal(path.positive, 16)
    curves = {
        "accuracy": path.accuracy,
        f"{positive} precision": path.precision,
        f"{positive} recall": path.recall,
    }
    for (name, curve), marker in zip(curves.items(), "os^", strict=True):
        left.plot(path.alphas[order], curve[order], marker=marker, markersize=3, label=name)
    right.plot(path.alphas[order], path.log_loss[order], marker="o", markersize=3, color=DATA)
    for axes, name in ((left, "share of rows"), (right, "log loss (nats per row)")):
        axes.axvline(path.best_alpha, color=PRIOR, linestyle=":")
        axes.set(xlabel="alpha (counts added)", ylabel=name)
        if path.alphas.all():
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=path.alphas[path.alphas > 0].min(initial=1))
    legend_above(picture)
    return Captioned(
        "smoothing", picture, "Held-out scores by smoothing. The dotted line marks the most accurate value."
    )
