"""Trouble that averages cannot see: wild draws, stuck or copied chains, and the limits of floating point."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayes_ppl.checks.draws import diagnostics
from bayes_ppl.checks.draws.scores import Spans
from bayes_ppl.checks.result import Fault
from bayes_ppl.core.inputs import Array

#: With more probability than this beyond floating point, a sampler is not blamed for missing it.
_MOST_LOST = 1e-4
_TAILS = np.array([1e-3, 1e-4, 1e-5])


def outliers(labels: Sequence[str], each: Sequence[Spans]) -> list[Fault]:
    """Bounded scores barely feel a few wild draws, so those are counted apart."""
    rare = max(1e-5 / sum(spans.low.size for spans in each), 1e-14)
    wild = np.concatenate([spans.wild(rare) for spans in each])
    if not wild.any():
        return []
    worst = int(np.argmax(wild))
    message = (
        f"{wild[worst]:,} of the draws of {labels[worst]} lie where the exact posterior has next to no "
        "probability."
    )
    return [Fault(labels[worst], "support", message)]


def heavy_tails(labels: Sequence[str], each: Sequence[Spans], ess: Array) -> list[Fault]:
    """Count visits to the far tails, where bounded scores are flat.

    A chain lingers in a tail, so a stretch several autocorrelation times long counts as one visit. Visits
    are then no more frequent than independent draws would make them, which is Poisson.
    """
    tails = np.concatenate(
        [np.ones(s.low.shape) if s.variance else np.minimum(s.high, 1 - s.low) for s in each]
    )
    size = tails[0].size
    stretch = int(np.clip(4 * size / np.nanmin(ess, initial=size), 10, tails.shape[2]))
    deepest = np.minimum.reduceat(tails, np.arange(0, tails.shape[2], stretch), axis=2)
    visits = (deepest[..., None] < _TAILS).sum(axis=(1, 2))
    # Two visits may be one that straddles two stretches.
    p = np.where(visits > 2, special.gammainc(np.maximum(visits, 1), 2 * _TAILS * size), 1)
    element, level = divmod(int(np.argmin(p)), len(_TAILS))
    if p[element, level] * p.size > 1e-4:
        return []
    message = (
        f"The draws of {labels[element]} have tails that are too heavy: "
        f"{(tails[element] < _TAILS[level]).sum():,} "
        f"lie where {2 * _TAILS[level] * size:.2g} are expected."
    )
    return [Fault(labels[element], "shape", message)]


def stuck(
    labels: Sequence[str], raw: Sequence[Array], each: Sequence[Spans], polynomials: Array
) -> tuple[list[Fault], Array]:
    """Return faults of mixing, and which elements rightly never move.

    Chains that sit in different places have so small a joint ESS that no average can tell against them.
    So each chain is also judged alone, at a level that no chain which is merely slow can reach.
    """
    chains, length = raw[0].shape[1:]
    still = np.concatenate([np.ptp(x, axis=2) == 0 for x in raw])
    mass = np.concatenate([(span.high - span.low)[:, :, 0] for span in each])
    same = np.concatenate([np.ptp(x, axis=(1, 2)) == 0 for x in raw])
    pinned = same & ((1 - mass[:, 0]) * chains * length <= 10)
    # A right chain may keep one value for a while, but gets a fresh chance to leave every 50 draws or so.
    frozen = np.prod(np.where(still, mass, 1.0) ** (length / 50), axis=1) < 1e-5 / len(labels)
    if frozen.any():
        label = labels[int(np.argmax(frozen))]
        return [
            Fault(
                label, "mixing", f"A chain of {label} never moves, though the exact posterior is spread out."
            )
        ], pinned

    means = polynomials[:2].mean(axis=3)
    suspects = np.argwhere((np.abs(means) > 0.5) & (np.abs(means) * np.sqrt(length) > 8) & ~still)[:64]
    degree, element, chain = suspects.T
    z = np.abs(means[degree, element, chain]) * np.sqrt(
        diagnostics.ess_of_mean(polynomials[degree, element, chain, None])
    )
    if not (z > 8).any():
        return [], pinned
    apart = np.ptp(means[:, element[np.argmax(z)]], axis=1).max() > 0.5
    label = labels[element[np.argmax(z)]]
    message = (
        f"The chains of {label} stay in different parts of the posterior, and chain {chain[np.argmax(z)]} "
        "covers only some of it."
    )
    return [Fault(label, "mixing", message)] * bool(apart), pinned


def copied_chains(raw: Sequence[Array]) -> str | None:
    """Chains run from one seed look converged, and claim several times the information that they hold."""
    moving = [x[np.ptp(x, axis=2).all(axis=1)] for x in raw]
    chains = [b"".join(x[:, chain].tobytes() for x in moving) for chain in range(raw[0].shape[1])]
    if chains[0] and len(set(chains)) < len(chains):
        return (
            "Some chains are copies of each other, so their errors cannot be judged; give each its own seed."
        )
    return None


def underflow(labels: Sequence[str], lost: Array) -> str | None:
    """Say so if much of a posterior is ``lost`` beyond floating point."""
    if not lost.max() > _MOST_LOST:
        return None
    return (
        f"Floating point defeats the sampler: {100 * lost.max():.2g}% of the posterior of "
        f"{labels[int(np.argmax(lost))]} lies "
        "closer to an end of its range than a float can hold, so the draws can neither confirm nor refute it."
    )
