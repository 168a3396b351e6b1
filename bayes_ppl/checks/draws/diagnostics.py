"""Convergence diagnostics from ArviZ, and the table that sets draws beside the exact answer."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table

#: The limits of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
MOST_R_HAT, LEAST_ESS = 1.01, 400
SUMMARIES = tuple(
    f"{side}_{name}" for name in ("mean", "sd", "lower", "upper") for side in ("exact", "sampled")
)


def _arviz(function: str, series: Array, **options: Any) -> Array:
    from arviz_stats.base import array_stats

    if not series.size or series.shape[-1] < 4 or (function == "rhat" and series.shape[-2] < 2):
        return np.full(series.shape[:-2], np.nan)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return np.asarray(getattr(array_stats, function)(series, **options), dtype=float)


def ess_of_mean(series: Array) -> Array:
    """Return the effective sample size for the mean of each (..., chain, draw) series of order 1."""
    return _arviz("ess", series, method="mean")


@np.errstate(all="ignore")
def describe(marginal: Distribution, draws: Array) -> dict[str, Array]:
    """Return the table's columns for one variable, from its (element, chain, draw) draws."""
    exact = [marginal.mean(), marginal.std(), *marginal.interval(0.95)]
    mean, sd, lower, upper = (
        np.broadcast_to(number, marginal.shape).ravel().astype(float) for number in exact
    )
    # ArviZ takes any series narrower than 1e-15 to be constant, so it is given draws without units.
    first = draws[:, :1, :1].astype(float)
    offsets = draws - first
    size = np.abs(offsets).max(axis=(1, 2))
    unitless = offsets / np.where(size > 0, size, 1)[:, None, None]
    sampled_sd = size * unitless.std(axis=(1, 2))
    sampled_lower, sampled_upper = np.quantile(
        draws.reshape(len(draws), -1), [0.025, 0.975], axis=1, method="inverted_cdf"
    )
    error = (first.ravel() - mean) + offsets.mean(axis=(1, 2))
    summaries = (
        mean,
        first.ravel() + offsets.mean(axis=(1, 2)),
        sd,
        sampled_sd,
        lower,
        sampled_lower,
        upper,
        sampled_upper,
    )
    return dict(zip(SUMMARIES, (np.asarray(column, dtype=float) for column in summaries), strict=True)) | {
        "error": error,
        "ess_mean": ess_of_mean(unitless),
        "r_hat": _arviz("rhat", draws),
        "ess_bulk": _arviz("ess", draws, method="bulk"),
        "ess_tail": _arviz("ess", draws, method="tail", prob=(0.05, 0.95)),
    }


def table(labels: Sequence[str], columns: dict[str, Array], notes: Sequence[str]) -> Table:
    """Return the table of a draws test."""
    shown = {name: columns[name] for name in (*SUMMARIES, "error_in_mcse", "r_hat", "ess_bulk", "ess_tail")}
    located = [name for name in SUMMARIES if not name.endswith("sd")]
    return Table({"variable": list(labels), **shown}, notes=notes, spread="exact_sd", located=located)


def convergence_doubts(labels: Sequence[str], columns: dict[str, Array], judged: Array) -> list[str]:
    """Return what is wrong with the diagnostics of the ``judged`` elements, and what to change."""

    def worst(name: str, sign: int, limit: float) -> tuple[str, float] | None:
        badness = np.where(judged, np.nan_to_num(sign * (columns[name] - limit), nan=np.inf), -1)
        index, others = int(np.argmax(badness)), int((badness > 0).sum()) - 1
        return (
            None
            if others < 0
            else (labels[index] + f" (and {others} more)" * (others > 0), columns[name][index])
        )

    doubts = []
    if found := worst("r_hat", 1, MOST_R_HAT):
        doubts.append(
            f"{found[0]} has no R-hat, which needs two or more chains that move; run four."
            if np.isnan(found[1])
            else f"{found[0]} has R-hat {found[1]:.4g}, above {MOST_R_HAT}: the chains have not mixed; "
            "run them for longer."
        )
    for name in ("bulk", "tail"):
        if (found := worst(f"ess_{name}", -1, LEAST_ESS)) and not np.isnan(found[1]):
            doubts.append(
                f"{found[0]} has {name} ESS {found[1]:.0f}, below the {LEAST_ESS} needed; take more draws."
            )
            break
    return doubts
