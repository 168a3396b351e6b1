"""How the sampler behaved: ArviZ's trace, rank and energy plots, drawn on our own axes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.draws import ecdf
from bayes_ppl.plots.draws.elements import Element
from bayes_ppl.plots.draws.overlay import name_times
from bayes_ppl.plots.lettering import literal
from bayes_ppl.plots.style import DATA, PRIOR, SERIES, Captioned, canvas, legend_above, selection

_MOST_TRACED = 500
_MOST_RANKED = 400


def _draw(
    plot: Callable[..., Any],
    tree: xr.DataTree,
    figure: Figure,
    targets: Mapping[Any, Axes],
    look: tuple[str, xr.Dataset, str, list[str]],
    **options: Any,
) -> None:
    """Have ArviZ draw on ``targets``. Left to itself, it would open a pyplot figure."""
    across, data, coloured, colours = look
    layout = xr.Dataset(
        {
            "figure": np.array(figure, dtype=object),
            "plot": (across, np.array([*targets.values()], dtype=object)),
        },
        coords={across: list(targets)},
    )
    aes = {"color": [coloured]} | ({"overlay": ["chain"]} if coloured == "chain" else {})
    collection = arviz_plots.PlotCollection(
        data, xr.DataTree(layout), backend="matplotlib", aes=aes, color=colours
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
        plot(tree, plot_collection=collection, **options)


def _by_chain(
    plot: Callable[..., Any], figure: Figure, axes: list[Axes], values: Array, step: int, **options: Any
) -> None:
    panels, chains, draws = values.shape
    data = xr.Dataset(
        {"value": (("panel", "chain", "draw"), values)},
        coords={"panel": range(panels), "chain": range(chains), "draw": np.arange(draws) * step},
    )
    options["visuals"] |= {"title": False, "xlabel": False}
    look = ("panel", data, "chain", list(SERIES[:chains]))
    tree = xr.DataTree.from_dict({"posterior": data})
    _draw(plot, tree, figure, dict(enumerate(axes)), look, sample_dims=["chain", "draw"], **options)


def _ranks(draws: Array) -> Array:
    """Return ranks among all chains, with ties in random order: ArviZ would give them all one rank."""
    shuffle = np.random.default_rng(0).random(draws.size)
    return np.argsort(np.lexsort((shuffle, draws.ravel()))).reshape(draws.shape).astype(float)


def trace_and_rank(elements: list[Element], diverging: Array | None, note: str) -> Captioned | None:
    """Return a row for each element with finite draws: its trace and, given several chains, its ranks."""
    sampled = {e: e.draws for e in elements if e.draws is not None and np.isfinite(e.draws).any()}
    if not sampled:
        return None
    everything = np.stack(list(sampled.values()))
    values = everything[:, : len(SERIES)]
    rows, chains, length = values.shape
    ranked = chains > 1 and length >= ecdf.FEWEST_DRAWS
    figure, axes = canvas(rows, 1 + ranked, size=(7.0, 1.55 * rows + 0.9 + 0.4 * (rows == 1)), sharex="col")
    traces = axes[:: 1 + ranked]

    step = -(-length // _MOST_TRACED)
    remarks = _trace_panels(figure, traces, list(sampled), values[:, :, ::step], step)
    traces[-1].set_xlabel("draw")
    for chain in range(chains):
        traces[0].plot([], [], color=SERIES[chain], label=f"chain {chain}")

    caption = [
        "Left: each" if ranked else "Each",
        "chain's draws in order" + (f", one in {step} shown" if step > 1 else "") + ".",
    ]
    caption.append("Healthy chains overlap, and neither drift nor stick.")
    if diverging is not None and diverging.any():
        at = np.unique(np.nonzero(diverging)[1] // step) * step
        for each in traces:
            each.plot(
                at,
                np.full(len(at), 0.03),
                "|",
                color=DATA,
                transform=each.get_xaxis_transform(),
                label="divergence",
            )
        caption.append("Black ticks mark divergences.")
    if ranked:
        _rank_panels(figure, axes[1::2], values)
        caption.append(
            "Right: each chain's CDF of its ranks among all chains, minus the uniform CDF. Chains that have "
            f"mixed stay inside the band, about {ecdf.LEVEL:.0%} of the time."
        )
    caption.append(selection(chains, everything.shape[1], "chains", "the first"))
    legend_above(figure, columns=5)
    return Captioned("trace-rank", figure, " ".join([*caption, *remarks, note]))


def _trace_panels(
    figure: Figure, axes: list[Axes], elements: list[Element], values: Array, step: int
) -> list[str]:
    """Draw the traces, and return remarks on what they leave out."""
    placed = np.stack([element.window[0].place(own) for element, own in zip(elements, values, strict=True)])
    placed[~(np.abs(placed) < 1e300)] = np.nan
    visuals = {"trace": {"width": 0.5, "alpha": 0.8}, "ticklabels": False}
    _by_chain(arviz_plots.plot_trace, figure, axes, placed, step, visuals=visuals)
    remarks = []
    for each, element, own in zip(axes, elements, placed, strict=True):
        scale, *ends = element.window
        low, high = scale.place(ends)
        if (np.abs(own - (low + high) / 2) > 3 * (high - low)).any():
            each.set_ylim(low - (high - low) / 2, high + (high - low) / 2)
            remarks.append(f"Some draws of {element.label} lie far beyond the axis.")
        elif np.ptp(own) == 0:
            each.set_ylim(low, high)
            remarks.append(f"{element.label} never moves, so its ranks say nothing.")
        each.locator_params(nbins=4)
        whole = element.discrete and element.grid is None
        each.locator_params(axis="y", integer=whole, min_n_ticks=1 if whole else 2)
        each.ticklabel_format(axis="y", useOffset=False)
        timed = element.variable.times is not None
        title = literal(name_times(each.yaxis, element), 60) if timed else scale.label(element.short)
        each.set_title(title.replace("\n", " "), loc="left", fontsize=10)
    return remarks


def _rank_panels(figure: Figure, axes: list[Axes], values: Array) -> None:
    rows, chains, length = values.shape
    step = -(-length // _MOST_RANKED)
    ranks = np.stack([_ranks(each[:, ::step]) for each in values])
    # ArviZ's own test takes draws as independent, and so flags most healthy chains at lag-1 correlation 0.8.
    _by_chain(
        arviz_plots.plot_rank,
        figure,
        axes,
        ranks,
        step,
        method="envelope",
        thin=False,
        stats={"ecdf_pit": {"n_simulations": 1, "n_chains": 1}},
        visuals={"credible_interval": False, "remove_axis": False, "ecdf_lines": {"width": 1}},
    )
    for each, own in zip(axes, ranks, strict=True):
        each.fill_between(ecdf.GRID, *rank_band(own, rows * chains), color=PRIOR, alpha=0.2, linewidth=0)
        each.set(xlim=(0, 1), ylabel="CDF difference")
        each.locator_params(axis="y", nbins=4)
    axes[-1].set_xlabel("fractional rank")


def rank_band(ranks: Array, curves: int) -> tuple[Array, Array]:
    """Return the band for each chain's ranks. Chains that sit apart do not widen it."""
    chains = len(ranks)
    within = np.argsort(np.argsort(ranks, axis=1), axis=1)
    # A chain is part of the pool that it is ranked in, which takes 1/chains off its variance.
    return ecdf.band(np.maximum(ecdf.effective_sizes(within) / (chains - 1), 2), curves)


def statistic(fit: xr.DataTree, name: str) -> Array | None:
    """Return what the sampler recorded under ``name`` as (chain, draw), if it did."""
    if "sample_stats" not in fit.children or name not in fit["sample_stats"].data_vars:
        return None
    return fit["sample_stats"].dataset[name].transpose("chain", "draw").to_numpy()


def energy(values: Array | None) -> Captioned | None:
    """Return the energy plot, which only Hamiltonian samplers have."""
    if values is None:
        return None
    chains, length = values.shape
    if length < ecdf.FEWEST_DRAWS or not np.isfinite(values).all() or not np.ptp(values, axis=1).all():
        return None
    stats = xr.Dataset({"energy": (("chain", "draw"), values)}, coords={"chain": range(chains)})
    figure, (left, right) = canvas(1, 2, size=(7.0, 2.7), width_ratios=[1, 2.4])
    kinds = {"marginal": SERIES[0], "transition": SERIES[1]}
    look = (
        "column",
        xr.Dataset({"Energy": ("energy", [0, 0])}, coords={"energy": list(kinds)}),
        "energy",
        [*kinds.values()],
    )
    _draw(
        arviz_plots.plot_energy,
        xr.DataTree.from_dict({"sample_stats": stats}),
        figure,
        {"bfmi": left, "energy": right},
        look,
        sample_dims=["chain", "draw"],
        kind="kde",
        visuals={"legend": False, "title": False, "ylabel": False, "remove_axis": False},
    )
    left.set(
        xlabel="BFMI", ylabel="chain", xlim=(0, 1.15 * max(left.get_xlim()[1], 1)), ylim=(-0.6, chains - 0.4)
    )
    left.locator_params(axis="y", integer=True, min_n_ticks=1)
    right.set(xlabel="energy (nats)", ylabel="density")
    for label, colour in zip(("energy minus its mean", "change between draws"), kinds.values(), strict=True):
        right.plot([], [], color=colour, label=label)
    legend_above(figure)
    caption = (
        "If the change in energy between draws is about as wide as the energy itself, the sampler reaches "
        "the tails easily. BFMI is the ratio of their variances, and warns of trouble below the line at 0.3."
    )
    return Captioned("energy", figure, caption)
