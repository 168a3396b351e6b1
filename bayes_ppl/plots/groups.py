"""A hierarchy's own pictures: the forest of groups, and each kind of pooling side by side."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.hierarchical.pooling import PooledPosterior
from bayes_ppl.plots.axis_scale import AxisScale
from bayes_ppl.plots.lettering import literal, literals
from bayes_ppl.plots.style import ALERT, DATA, EXACT, PRIOR, Captioned, canvas, legend_above, selection

#: More groups than this are thinned evenly by rank, which keeps both extremes.
_MOST_ROWS, _MOST_LINES = 80, 200
_METHODS = {
    "no_pooling": "No pooling",
    "full_bayes": "Full Bayes",
    "marginal_likelihood": "Empirical Bayes:\nmarginal likelihood",
    "moment_matching": "Empirical Bayes:\nmoments",
    "complete_pooling": "Complete pooling",
}


def figures(posterior: PooledPosterior) -> Iterator[Captioned]:
    """Yield the forest and, if any group has data, the shrinkage plot."""
    yield forest(posterior)
    if not np.isnan(posterior.raw).all():
        yield shrinkage(posterior)


def _spaced(order: Array, most: int) -> Array:
    return order[np.unique(np.linspace(0, len(order) - 1, most).round().astype(int))]


def _thinned(shown: int, total: int) -> str:
    return selection(shown, total, "groups", "evenly spaced by rank")


def _quantity(posterior: PooledPosterior) -> str:
    heading = posterior.model.headings.get(posterior.model.outcome)
    if heading is None or posterior.quantity in heading.lower():
        return heading or posterior.quantity
    return f"{heading}: {posterior.quantity}"


def _kind(posterior: PooledPosterior) -> str:
    usual = "group (index, from 0)" if posterior.numbered else "group"
    return literal(posterior.model.headings.get("groups", usual))


def forest(posterior: PooledPosterior) -> Captioned:
    """Draw each group's own estimate, its posterior mean and interval, and how far it is shrunk."""
    theta, new = posterior["theta"], posterior.new_group()
    size, means = len(posterior.groups), theta.mean()
    shown = _spaced(np.argsort(means, kind="stable"), size if size <= _MOST_ROWS else _MOST_ROWS // 2)
    ends = np.array([end[shown] for end in theta.interval(0.95)])
    raw, new_ends = posterior.raw[shown], np.array(new.interval(0.95))
    everything = np.concatenate([ends.ravel(), raw, new_ends])
    scale = AxisScale.over(np.nanmin(everything), np.nanmax(everything))

    rows, crowded = np.arange(len(shown)), len(shown) > 30
    height = 1.7 + (len(shown) + 1.5) * (0.125 if crowded else 0.22)
    figure, (axes, side) = canvas(1, 2, size=(7.0, height), width_ratios=[4, 1])
    dot = 3.5 if crowded else 5
    axes.axvline(
        float(scale.place(new.mean())), color=PRIOR, linestyle="--", linewidth=1, label="population mean"
    )
    axes.hlines(rows, *scale.place(ends), color=EXACT, linewidth=1.3, label="95% interval")
    axes.plot(scale.place(means[shown]), rows, "o", color=EXACT, markersize=dot, label="posterior mean")
    axes.plot(scale.place(raw), rows, "x", color=DATA, markersize=dot, label="own data alone")
    axes.hlines(-1.5, *scale.place(new_ends), color=PRIOR, linewidth=2.5)
    labels = literals((posterior.groups[i] for i in shown), 28)
    axes.set_yticks([-1.5, *rows], ["(a new group)", *labels], fontsize=8 if crowded else 9)
    axes.tick_params(axis="y", length=0)
    axes.set(xlabel=scale.label(_quantity(posterior), 70), ylabel=_kind(posterior), ylim=(-2.5, len(shown)))
    axes.locator_params(axis="x", nbins=6)

    side.hlines(rows, 0, posterior.shrinkage[shown], color=PRIOR, linewidth=4 if crowded else 7)
    side.set(xlabel="shrinkage", xlim=(0, 1), xticks=[0, 0.5, 1], ylim=axes.get_ylim(), yticks=[])
    side.xaxis.set_major_formatter(PercentFormatter(1))
    legend_above(figure)
    caption = (
        "Each group's posterior mean is pulled from its own estimate towards the population. Shrinkage "
        "is the weight that it gives the population: the less precise its own data, the more."
    )
    return Captioned("forest", figure, caption + _thinned(len(shown), size))


def shrinkage(posterior: PooledPosterior) -> Captioned:
    """Draw one line for each group, through its estimate under each kind of pooling."""
    fits, raw, means = posterior.point_fits, posterior.raw, posterior["theta"].mean()
    columns = {"no_pooling": raw, "full_bayes": means} | {name: fit.theta for name, fit in fits.items()}
    table = np.column_stack([np.broadcast_to(columns[name], raw.shape) for name in _METHODS])
    seen = np.flatnonzero(~np.isnan(raw))
    moved = posterior.furthest_moved
    mover = seen[0] if moved is None else moved
    shown = np.union1d(_spaced(seen[np.argsort(raw[seen], kind="stable")], _MOST_LINES), [mover])
    scale = AxisScale.over(np.nanmin(table[shown]), np.nanmax(table[shown]))
    solved = np.flatnonzero(~np.isnan(table[mover]))
    values = scale.place(table[shown][:, solved])

    figure, (axes,) = canvas(size=(7.0, 4.2))
    lines = np.stack(np.broadcast_arrays(values, solved), axis=-1)
    alpha = float(np.clip(5 / np.sqrt(len(shown)), 0.25, 0.8))
    axes.add_collection(
        LineCollection(list(lines), colors=EXACT, linewidths=0.9, alpha=alpha, label="a group")
    )
    axes.plot(*lines.reshape(-1, 2).T, "o", color=EXACT, markersize=3, alpha=alpha)
    if moved is not None:
        label = f"moves furthest: {literals((posterior.groups[i] for i in (mover, *shown)), 28)[0]}"
        axes.plot(scale.place(table[mover, solved]), solved, "s-", color=ALERT, markersize=4, label=label)

    def title(name: str) -> str:
        if name not in fits or not fits[name].remark:
            return _METHODS[name]
        return _METHODS[name] + ("\n(pools completely)" if fits[name].spread == 0 else "\n(no solution)")

    axes.set_yticks(range(len(_METHODS)), map(title, _METHODS))
    axes.set(xlabel=scale.label(_quantity(posterior), 70), ylim=(len(_METHODS) - 0.7, -0.3))
    axes.locator_params(axis="x", nbins=6)
    axes.grid(axis="y", color=PRIOR, alpha=0.3)
    legend_above(figure)
    caption = "Each line follows one group from its own estimate to the single pooled one."
    if np.any(np.diff(means[shown][np.lexsort((means[shown], raw[shown]))]) < 0):
        caption += " Lines cross where a group with little data is pulled past a group with more."
    return Captioned(
        "shrinkage", figure, " ".join([caption + _thinned(len(shown), len(seen)), *posterior.remarks()])
    )
