"""How well a classifier does on held-out rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from bayes_ppl.decisions.calibration.evaluation import Evaluation
from bayes_ppl.decisions.calibration.scores import Confusion, Reliability, reliability
from bayes_ppl.decisions.costs import decision_curve
from bayes_ppl.decisions.thresholds import GRID, by_threshold, in_percent, predictive_values
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.plots import thresholds
from bayes_ppl.plots.lettering import literal, literals
from bayes_ppl.plots.style import DATA, PRIOR, SERIES, Captioned, canvas

#: A confusion matrix of more classes is drawn without its numbers and names.
MOST_NAMED = 14
FEW_ROWS = 10


def reliability_diagram(versions: Mapping[str, Reliability], event: str = "positive") -> Captioned:
    """Draw observed against predicted shares, with the number of rows in each bin below."""
    picture, (top, bottom) = canvas(2, 1, size=(6.4, 5.6), sharex=True, height_ratios=(3, 1.15))
    top.plot([0, 1], [0, 1], ":", color=PRIOR, label="perfect")
    for i, ((name, bins), colour, marker) in enumerate(
        zip(versions.items(), SERIES, "os^vD<>p", strict=False)
    ):
        filled, width = bins.counts > 0, np.diff(bins.edges) / (len(versions) + 0.4)
        label = f"{literal(name, 24)} (error {bins.error:.3f})"
        firm = bins.counts >= FEW_ROWS
        # The line breaks at a bin with few rows, about which it would say too much.
        joined = np.where(firm, bins.observed, np.nan)
        top.plot(bins.predicted, joined, marker=marker, color=colour, label=label, linewidth=1)
        hits, misses = bins.observed * bins.counts, (1 - bins.observed) * bins.counts
        low, high = Beta(hits[filled] + 0.5, misses[filled] + 0.5).interval()
        ends = np.minimum(low, bins.observed[filled]), np.maximum(high, bins.observed[filled])
        top.vlines(bins.predicted[filled], *ends, color=colour, linewidth=1, alpha=0.5)
        top.plot(bins.predicted[~firm], bins.observed[~firm], marker, color=colour, fillstyle="none")
        middles = (bins.edges[:-1] + (i + 0.7) * width)[filled]
        bars = bottom.bar(middles, bins.counts[filled], width[filled], color=colour)
        if len(bins.counts) * len(versions) <= 30:
            bottom.bar_label(bars, fmt="{:,.0f}", fontsize=8, rotation=90, padding=2)
    most = max(bins.counts.max() for bins in versions.values())
    top.set(ylabel=f"observed share: {literal(event, 24)}", xlim=(-0.02, 1.02), ylim=(-0.03, 1.03))
    bottom.set(xlabel="predicted probability", ylabel="rows", yscale="log", ylim=(0.6, 4 * most**1.6))
    bottom.minorticks_off()
    picture.legend(loc="outside upper center", ncols=3 if len(versions) < 3 else 2, frameon=False, fontsize=9)
    caption = (
        "Rows are binned by predicted probability. Points on the diagonal come true as often as predicted; "
        f"hollow ones rest on fewer than {FEW_ROWS} rows, and are mostly noise. "
        "Vertical lines are 95% Jeffreys intervals, for independent rows."
    )
    return Captioned("reliability", picture, caption)


def confusion_matrix(matrix: Confusion) -> Captioned:
    """Draw the counts of true against predicted classes, shaded by their share of each true class."""
    size = len(matrix.classes)
    side = min(6.1, 3.0 + 0.35 * size)
    picture, (axes,) = canvas(size=(side + 1.4, side))
    shares = matrix.counts / np.maximum(matrix.counts.sum(axis=1, keepdims=True), 1)
    picture.colorbar(
        axes.imshow(shares, cmap="Greys", vmin=0, vmax=1), label="share of the true class", shrink=0.8
    )
    axes.set(xlabel="predicted class", ylabel="true class")
    if size <= MOST_NAMED:
        names = literals(matrix.classes, 18)
        crowded = size * max(map(len, names)) > 26
        axes.set_xticks(range(size), names, **({"rotation": 40, "ha": "right"} if crowded else {}))  # type: ignore[arg-type]
        axes.set_yticks(range(size), names)
        for (i, j), rows in np.ndenumerate(matrix.counts):
            colour = "white" if shares[i, j] > 0.55 else DATA
            axes.text(
                j, i, f"{rows:,}", ha="center", va="center", color=colour, fontsize=10 if size < 7 else 8
            )
    return Captioned(
        "confusion",
        picture,
        "Held-out rows by true and predicted class. Those on the diagonal are classified correctly.",
    )


def plates(evaluation: Evaluation) -> Iterator[Captioned]:
    """Yield the figures of a held-out evaluation; those about thresholds need two classes."""
    pairs = {version: evaluation.outcomes(version) for version in evaluation.log_probabilities}
    if np.allclose(evaluation.probabilities(), evaluation.probabilities("raw")):
        pairs = {"raw": pairs["raw"]}  # One curve would hide the other.
    many = evaluation.positive is None
    event = "right" if many else str(evaluation.positive)
    yield confusion_matrix(evaluation.confusion())
    yield reliability_diagram({name: reliability(*pair) for name, pair in pairs.items()}, event)
    if many:
        return
    cut, final = evaluation.threshold, evaluation.outcomes()
    grid = np.union1d(GRID, min(cut, 1 - 1e-12))
    yield thresholds.precision_recall(by_threshold(*final, grid), cut)
    if costs := evaluation.costs:
        yield thresholds.cost_curve({name: costs.curve(*pair) for name, pair in pairs.items()}, cut)
    yield thresholds.decision_curve({name: decision_curve(*pair, grid) for name, pair in pairs.items()}, cut)
    rates = np.geomspace(min(1e-3, final[0].mean()), 0.99, 120)
    tables = {
        f"threshold {in_percent(row['threshold'])}": predictive_values(
            row["recall"], row["specificity"], rates
        )
        for row in by_threshold(*final, np.unique([cut, 0.1, 0.9])).records()
    }
    yield thresholds.base_rates(tables, final[0].mean())
