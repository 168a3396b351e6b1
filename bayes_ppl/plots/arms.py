"""The pictures of an A/B posterior: the arms side by side, and their lift over the control."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.ab.posterior import MOST_LIFTS, ArmsPosterior
from bayes_ppl.plots.lettering import literal, literals
from bayes_ppl.plots.style import DATA, PRIOR, SERIES, Captioned, canvas, selection

#: With more arms than this, overlaid densities give way to intervals.
_MOST_CURVES = 5
_MOST_ROWS = 30
_LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
_DRAWABLE = 1e100


def figures(posterior: ArmsPosterior) -> Iterator[Captioned]:
    """Yield the picture of the arms, then that of the lift."""
    yield _arms(posterior)
    yield _lift(posterior)


def _colour(posterior: ArmsPosterior, arm: str) -> str:
    return SERIES[posterior.arms.index(arm)] if len(posterior.arms) <= _MOST_CURVES else SERIES[0]


def _quantiles(distribution: Any, levels: Any) -> Array:
    return np.clip(distribution.ppf(levels), -_DRAWABLE, _DRAWABLE)


def _curve(axes: Axes, distribution: Any, colour: str, *, drawn: bool, label: str = "") -> None:
    """Draw a density, shaded over its central 95%. Averages over bins stay finite where it does not."""
    first, low, left, middle, right, high, last = _quantiles(distribution, [0.0005, *_LEVELS, 0.9995])
    # A heavy tail is cut short, so that the hump stays visible.
    first, last = max(first, middle - 8 * (middle - left)), min(last, middle + 8 * (right - middle))
    edges = np.unique(np.linspace(first, last, 41 if drawn else 91))
    if len(edges) < 3 or last - first < 1 / _DRAWABLE:
        axes.axvline(middle, color=colour, label=label)
        return
    x, density = (edges[1:] + edges[:-1]) / 2, np.diff(distribution.cdf(edges)) / np.diff(edges)
    inside = np.unique(np.clip(x, low, high))
    axes.plot(x, density, color=colour, label=label)
    axes.fill_between(inside, np.interp(inside, x, density), color=colour, alpha=0.25, linewidth=0)


def _intervals(axes: Axes, distributions: list[Any], colours: list[str]) -> None:
    """Draw a row for each distribution: its median, and its central 50% and 95%."""
    ends, rows = np.transpose([_quantiles(each, _LEVELS) for each in distributions]), np.arange(len(colours))
    axes.hlines(rows, ends[0], ends[4], colors=colours, linewidth=1.2)
    axes.hlines(rows, ends[1], ends[3], colors=colours, linewidth=4)
    axes.plot(ends[2], rows, "o", color=DATA, markersize=3.5)


def _names(posterior: ArmsPosterior) -> dict[str, str]:
    return dict(zip(posterior.arms, literals(posterior.arms, 22), strict=True))


def _metric(posterior: ArmsPosterior) -> str:
    """Return the metric, and the column that it was taken from."""
    return posterior.model.metric + literal(posterior.model.about("of"), 28)


def _name_rows(axes: Axes, posterior: ArmsPosterior, arms: list[str]) -> None:
    names = _names(posterior)
    axes.set_yticks(range(len(arms)), [names[arm] for arm in arms])
    axes.set_ylim(len(arms) - 0.5, -0.5)


def _arms(posterior: ArmsPosterior) -> Captioned:
    model, few = posterior.model, len(posterior.arms) <= _MOST_CURVES
    chosen = sorted({*posterior.challengers[: _MOST_ROWS - 1], model.control}, key=posterior.arms.index)
    colours = [_colour(posterior, arm) for arm in chosen]
    size = (7.4, 3.3 if few else 1.2 + 0.24 * len(chosen))
    figure, (left, right) = canvas(1, 2, size=size, width_ratios=[2.2, 1], sharey=not few)
    if few:
        for arm, colour in zip(chosen, colours, strict=True):
            drawn = bool(posterior.comparison.draws)
            _curve(left, posterior.metric(arm), colour, drawn=drawn, label=_names(posterior)[arm])
        left.set(ylabel="posterior density", ylim=(0, None))
        figure.legend(loc="outside upper left", ncols=3, frameon=False, fontsize=9)
    else:
        _intervals(left, [posterior.metric(arm) for arm in chosen], colours)
    left.set_xlabel(f"{_metric(posterior)} ({'lower' if model.lower_is_better else 'higher'} is better)")
    left.locator_params(axis="x", nbins=6)

    best = [posterior.prob_best[posterior.arms.index(arm)] for arm in chosen]
    bars = right.barh(range(len(chosen)), best, height=0.6, color=colours)
    labels = ["> 0.999" if p > 0.999 else "< 0.001" if p < 0.001 else f"{p:.3f}" for p in best]
    right.bar_label(bars, labels, padding=3, fontsize=8)
    right.set(xlabel="probability of being best", xlim=(0, 1.4), xticks=[0, 0.5, 1])
    right.spines["bottom"].set_bounds(0, 1)
    _name_rows(right, posterior, chosen)

    marks = "shaded over its central 95%" if few else "as its median and central 50% and 95%"
    caption = (
        f"The posterior of each arm's {model.metric}, {marks}, and the probability that the arm is best."
    )
    if "Strata" in posterior.tables():
        caption += f" The {model.metric} is a mean over the strata, with the same weights in every arm."
    caption += selection(len(chosen), len(posterior.arms), "arms", "the control and the most promising")
    return Captioned("arms", figure, caption)


def _lift(posterior: ArmsPosterior) -> Captioned:
    model = posterior.model
    chosen = sorted(posterior.challengers[:MOST_LIFTS], key=posterior.arms.index)
    colours, one = [_colour(posterior, arm) for arm in chosen], len(chosen) == 1
    figure, panels = canvas(1, 2, size=(7.4, 3.0 if one else 1.5 + 0.3 * len(chosen)), sharey=not one)
    for axes, relative in zip(panels, (False, True), strict=True):
        lifts = [posterior.lift(arm, relative=relative) for arm in chosen]
        if one:
            _curve(axes, lifts[0], colours[0], drawn=bool(posterior.comparison.draws))
            axes.set(ylabel="posterior density", ylim=(0, None))
        else:
            _intervals(axes, lifts, colours)
            _name_rows(axes, posterior, chosen)
        axes.axvline(0, color=DATA, linewidth=0.8, linestyle="--")
        axes.locator_params(axis="x", nbins=5)
    panels[0].set_xlabel(f"difference in {_metric(posterior)}")
    panels[1].set_xlabel("relative difference")
    if max(np.abs(panels[1].get_xlim())) < 1e3:
        panels[1].xaxis.set_major_formatter(PercentFormatter(1))
    names = _names(posterior)
    subject = names[chosen[0]] if one else "each arm"
    figure.suptitle(f"Lift of {subject} over {names[model.control]}", fontsize=10)

    marks = "shaded over its central 95%" if one else "as medians and central 50% and 95%"
    caption = f"The posterior of the lift over the control, {marks}. The dashed line is no difference."
    if model.rope:
        panels[0].axvspan(-model.rope, model.rope, color=PRIOR, alpha=0.2, linewidth=0, zorder=0)
        caption += " Differences in the grey band are too small to matter."
    caption += selection(len(chosen), len(posterior.challengers), "other arms", "the most promising")
    return Captioned("lift", figure, caption)
