"""Convergence diagnostics and the table that sets draws beside the exact answer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayes_ppl.checks.draws.mixing import blocks, ess_of_mean, rank_diagnostics
from bayes_ppl.core.display import named_or_counted
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table
from bayes_ppl.numerics.threads import run_all

#: The limits of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
MOST_R_HAT, LEAST_ESS = 1.01, 400
#: With at least this ESS in every element, the two halves of a chain are all but independent.
MIXING_ESS = 100
#: An R-hat above this shows a sampler in trouble, and not merely a short run.
TROUBLED_R_HAT = 1.05
_SUMMARIES = [f"{side}_{name}" for name in ("mean", "sd", "lower", "upper") for side in ("exact", "sampled")]


def join(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Return the columns of several groups of elements, one group after another."""
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


@np.errstate(all="ignore")
def describe(marginal: Distribution, draws: Array) -> dict[str, Array]:
    """Return the table's columns for one variable, from its (element, chain, draw) draws."""
    columns = sampled(draws)
    exact = [marginal.mean(), marginal.std(), *marginal.interval(0.95)]
    for name, number in zip(_SUMMARIES[::2], exact, strict=True):
        columns[name] = np.broadcast_to(number, marginal.shape).ravel().astype(float)
    # Means are taken about the first draw, which keeps their digits far from zero.
    return columns | {"error": (draws[:, 0, 0] - columns["exact_mean"]) + columns["offset"]}


@np.errstate(all="ignore")
def sampled(draws: Array) -> dict[str, Array]:
    """Return the summaries and diagnostics of (element, chain, draw) draws."""
    columns = join(run_all(lambda block: _sampled(block.astype(float, order="C")), blocks(draws)))
    return columns | {"sampled_mean": draws[:, 0, 0] + columns["offset"]}


def _sampled(draws: Array) -> dict[str, Array]:
    offsets = draws - draws[:, :1, :1]
    size = np.abs(offsets).max(axis=(1, 2))
    unitless = offsets / np.where(size > 0, size, 1)[:, None, None]
    ordered = np.sort(draws.reshape(len(draws), -1), axis=1)
    lower, upper = ordered[:, np.ceil(np.array([0.025, 0.975]) * ordered.shape[1]).astype(int) - 1].T
    return rank_diagnostics(draws) | {
        "offset": offsets.mean(axis=(1, 2)),
        "sampled_sd": size * unitless.std(axis=(1, 2)),
        "sampled_lower": lower,
        "sampled_upper": upper,
        "ess_mean": ess_of_mean(unitless),
    }


@np.errstate(all="ignore")
def unresolved_sds(labels: Sequence[str], columns: dict[str, Array], tolerance: float) -> list[str]:
    """Name the finite sds that the draws miss although their ranks are right: rare values decide those."""
    exact = columns["exact_sd"]
    apart = np.isfinite(exact) & (np.abs(np.log(columns["sampled_sd"] / exact)) > 2 * tolerance)
    names = [labels[i] for i in np.flatnonzero(apart).tolist()]
    listed = named_or_counted(names, "elements")
    return [f"the sd of {listed}, which turns on values too rare for these draws"] if names else []


def table(labels: Sequence[str], columns: dict[str, Array], *, estimated: bool, last: str) -> Table:
    """Return the table of a draws test, whose notes end with ``last``."""
    notes = [
        "lower and upper bound the central 95% interval; error_in_mcse is the "
        "error of the sampled mean, in Monte Carlo standard errors."
    ]
    if np.isinf(columns["exact_sd"]).any():
        notes.append("Where the distribution's sd is infinite, that error is rank-based.")
    if estimated:
        notes.append(
            "Marginals that have no closed form are estimated from "
            "independent draws of the joint distribution."
        )
    shown = {name: columns[name] for name in (*_SUMMARIES, "error_in_mcse", "r_hat", "ess_bulk", "ess_tail")}
    located = [name for name in _SUMMARIES if not name.endswith("sd")]
    return Table(
        {"variable": list(labels), **shown}, notes=[*notes, last], spread="exact_sd", located=located
    )


def table_of_two(
    labels: Sequence[str], ours: dict[str, Array], theirs: dict[str, Array], errors: Array, last: str
) -> Table:
    """Return the table of a test against other draws, whose means differ by ``errors`` standard errors."""
    columns: dict[str, Array] = {}
    for name in ("mean", "sd", "lower", "upper"):
        columns |= {
            f"reference_{name}": theirs[f"sampled_{name}"],
            f"sampled_{name}": ours[f"sampled_{name}"],
        }
    located = [name for name in columns if not name.endswith("sd")]
    columns |= {"error_in_mcse": errors, **{name: ours[name] for name in ("r_hat", "ess_bulk", "ess_tail")}}
    columns |= {"reference_r_hat": theirs["r_hat"], "reference_ess": theirs["ess_bulk"]}
    note = (
        "lower and upper bound the central 95% interval; error_in_mcse is the difference between the means, "
        "over its standard error."
    )
    return Table({"variable": list(labels), **columns}, [note, last], "reference_sd", located)


def badly_mixed(columns: dict[str, Array], judged: Array) -> bool:
    """Say whether any ``judged`` element mixes so badly that not even its standard errors can be trusted."""
    sound = (columns["r_hat"] <= TROUBLED_R_HAT) & (columns["ess_bulk"] >= MIXING_ESS)
    return not sound[judged].all()


def convergence_doubts(labels: Sequence[str], columns: dict[str, Array], judged: Array) -> list[str]:
    """Return what is wrong with the diagnostics of the ``judged`` elements, and what to change."""

    def worst(name: str, sign: int, limit: float) -> tuple[str, float] | None:
        badness = np.where(judged, np.nan_to_num(sign * (columns[name] - limit), nan=np.inf), -1)
        index, others = int(np.argmax(badness)), int((badness > 0).sum()) - 1
        if others < 0:
            return None
        return f"{labels[index]} (and {others} more)" if others else labels[index], columns[name][index]

    doubts = []
    if found := worst("r_hat", 1, MOST_R_HAT):
        doubts.append(
            f"{found[0]} has no R-hat, as it never moves; run the chains for longer."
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
