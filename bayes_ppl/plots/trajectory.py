"""The course of a sequential A/B test."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import StrMethodFormatter

from bayes_ppl.core.inputs import InputError
from bayes_ppl.decisions.stopping.stream import SequentialTest
from bayes_ppl.plots.lettering import literals
from bayes_ppl.plots.style import DATA, PRIOR, SERIES, Captioned, canvas, legend_above

_LABELS = {
    "rate": "rate so far",
    "prob_best": "probability of\nbeing best",
    "e_value": "e-value",
    "expected_loss": "expected loss\nin rate",
}
_MOST_POINTS, _MOST_MARKED, _MOST_NAMED = 2000, 30, 4


def figures(test: SequentialTest) -> Iterator[Captioned]:
    """Yield the trajectory: the rates so far, the probability of being best, and the rule's statistic."""
    if not test.batches:
        raise InputError("a test needs a batch before it can be drawn; got none.")
    trials, statistic = test.history("trials"), test.rule.statistic
    last = (test.stopped_at or len(trials)) - 1
    looks = np.union1d(np.linspace(0, len(trials) - 1, _MOST_POINTS).astype(int), last)
    sizes, boundary = trials.sum(axis=1), test.rule.boundary(len(test.arms))
    curves = {_LABELS[name]: test.history(name) for name in ("rate", "prob_best", statistic)}
    figure, panels = canvas(len(curves), size=(7.0, 0.9 + 1.65 * len(curves)), sharex=True)
    if statistic != "prob_best":
        # Values far past the boundary would flatten the part that decides.
        curves[_LABELS[statistic]] = np.clip(curves[_LABELS[statistic]], boundary / 1e5, boundary * 1e4)
        panels[-1].set_yscale("log")
    rank = test.history("prob_best")[last] + 2 * np.equal(test.arms, test.control)
    named = np.sort(np.argsort(-rank, kind="stable")[:_MOST_NAMED]).tolist()
    marker = "o" if len(looks) <= _MOST_MARKED else ""
    for axes, (label, values) in zip(panels, curves.items(), strict=True):
        for arm, name in enumerate(literals(test.arms, 20)):
            style: dict[str, Any] = {"color": PRIOR, "linewidth": 0.6, "label": "other arms", "zorder": 1}
            if arm in named:
                style = {"color": SERIES[named.index(arm)], "label": name}
            axes.plot(sizes[looks], values[looks, arm], marker=marker, markersize=3, **style)
        axes.set_ylabel(label)
    panels[1].set_ylim(-0.03, 1.03)
    panels[-1].axhline(boundary, color=DATA, linestyle="--", linewidth=1, label=f"boundary, {boundary:.4g}")
    for axes in panels if test.stopped else ():
        axes.axvline(sizes[last], color=DATA, linestyle=":", label=f"stop, at look {last + 1:,}")
    panels[-1].set_xlabel("trials so far, in all arms")
    panels[-1].xaxis.set_major_formatter(StrMethodFormatter("{x:,.8g}"))
    panels[-1].locator_params(axis="x", nbins=6)
    legend_above(figure)
    caption = f"The test look by look. {test.rule.describe(len(test.arms))}"
    yield Captioned("trajectory", figure, caption)
