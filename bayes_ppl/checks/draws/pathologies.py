"""Trouble that averages cannot see: wild draws, missed values, stuck or copied chains, and underflow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import fft, special

from bayes_ppl.checks.draws import mixing, rounding
from bayes_ppl.checks.draws.scores import Spans
from bayes_ppl.checks.result import Fault
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Support

#: With more probability than this beyond floating point, a sampler is not blamed for missing it.
MOST_LOST = 1e-4
#: The chance of a false alarm from wild draws or a chain that never moves, and from heavy tails.
_RARE, _RARE_TAILS = 1e-5, 1e-4
#: A chain covers only part of the posterior if a mean score is this large, by this many standard errors.
_APART, _APART_ERRORS = 0.5, 8
#: The chance, by a rough model of the tails, of doubting two right samplers for one's far excursion.
_RARE_EXCURSION = 3e-3
_TAILS = np.array([1e-3, 1e-4, 1e-5])
#: The chance of doubting right draws for a gap: low, as a chain may be slower in a tail than its ESS says.
_RARE_GAP = 1e-6
#: Stretches of draws share their random numbers if they rise and fall together by this many standard errors.
_IN_STEP = 8


def outliers(labels: Sequence[str], each: Sequence[Spans]) -> list[Fault]:
    """Bounded scores barely feel a few wild draws, so those are counted apart."""
    rare = max(_RARE / sum(spans.low.size for spans in each), 1e-14)
    wild = np.concatenate([spans.wild(rare) for spans in each])
    where = "lie where the exact posterior has almost no probability."
    faults: dict[str, Fault] = {}
    for i in np.argsort(-wild, kind="stable")[: np.count_nonzero(wild)]:
        faults.setdefault(
            labels[i], Fault(labels[i], "support", f"{wild[i]:,} of the draws of {labels[i]} {where}")
        )
    return list(faults.values())


def heavy_tails(labels: Sequence[str], each: Sequence[Spans], ess: Array) -> list[Fault]:
    """Count visits to the far tails, where bounded scores are flat.

    A chain lingers in a tail, so a stretch several autocorrelation times long counts as one visit. Visits
    are then no more frequent than independent draws would make them, which is Poisson.
    """
    tails = np.concatenate(
        [np.ones(s.low.shape) if s.variance else np.minimum(s.high, 1 - s.low) + s.error for s in each]
    )
    size = tails[0].size
    stretch = int(np.clip(4 * size / np.nanmin(ess, initial=size), 10, tails.shape[2]))
    deepest = np.minimum.reduceat(tails, np.arange(0, tails.shape[2], stretch), axis=2)
    visits = (deepest[..., None] < _TAILS).sum(axis=(1, 2))
    # Two visits may be one that straddles two stretches.
    p = np.where(visits > 2, special.gammainc(np.maximum(visits, 1), 2 * _TAILS * size), 1)
    faults = []
    for element in np.flatnonzero(p.min(axis=1) * p.size <= _RARE_TAILS).tolist():
        tail, label = _TAILS[np.argmin(p[element])], labels[element]
        counts = f"{(tails[element] < tail).sum():,} lie where {2 * tail * size:.2g} are expected"
        faults.append(Fault(label, "shape", f"The draws of {label} have tails that are too heavy: {counts}."))
    return faults


def missed_values(
    labels: Sequence[str], each: Sequence[Spans], columns: Mapping[str, Array], tolerance: float
) -> list[str]:
    """Doubt draws that leave out a tail, or a stretch in between, which so many draws should have visited.

    Ranks hardly feel it. A right but slow sampler can miss it too, so it is no fault. Less proof is asked of
    a tail that holds much of the variance, as a small, far mode does.
    """
    tail, *_ = unvisited = np.hstack([_unvisited(block) for spans in each for block in spans.blocks()])
    floor = np.repeat([s.variance + s.error for s in each], [len(s.low) for s in each])
    size, exact, sampled = each[0].low[0].size, columns["exact_sd"], columns["sampled_sd"]
    ess = np.nan_to_num(1 / (1 / np.fmin(columns["ess_bulk"], columns["ess_tail"]) + floor))
    visits = np.where(np.isfinite(exact) & (exact - sampled > tolerance * exact), tail * ess, 0)
    i = int(np.argmax(visits))
    if 2 * len(labels) * np.exp(-visits[i]) <= _RARE_TAILS:
        return [
            f"The draws of {labels[i]} never reach a tail that holds {100 * tail[i]:.2g}% of its posterior, "
            f"and their sd is {sampled[i]:.3g} where the exact one is {exact[i]:.3g}; look for a missed mode."
        ]
    return _left_out(labels, unvisited, ess, size, "The draws of {} never {} that holds {} of its posterior")


@np.errstate(all="ignore")
def unshared_values(
    labels: Sequence[str], pooled: Sequence[Spans], columns: Sequence[Mapping[str, Array]], whose: str
) -> list[str]:
    """Doubt two sets of draws, given by their ``pooled`` ranks, if one leaves out what the other visits."""
    sizes, ess = [spans.low[0].size for spans in pooled], np.nan_to_num(_joint_ess(columns))
    doubts = []
    for own, other, who in ((0, 1, ("The draws", whose)), (1, 0, (whose.capitalize(), "the draws"))):
        unvisited = np.hstack([*map(_unvisited, pooled[own].blocks())]) * sum(sizes) / sizes[other]
        wording = f"{who[0]} of {{}} never {{}} that holds {{}} of {who[1]}"
        doubts += _left_out(labels, unvisited, ess, sizes[own], wording)
    return doubts


def _joint_ess(columns: Sequence[Mapping[str, Array]]) -> Array:
    return 1 / np.sum([1 / np.fmin(each["ess_bulk"], each["ess_tail"]) for each in columns], axis=0)


def _left_out(labels: Sequence[str], unvisited: Array, ess: Array, size: int, wording: str) -> list[str]:
    tail, inner, grid = unvisited
    for where, share, places in (("reach a tail", tail, 2), ("visit a range", inner, size)):
        visits = (share - 3 * grid) * np.minimum(ess, size)
        i = int(np.argmax(visits))
        if visits[i] > np.log(places * len(labels) / _RARE_GAP):
            said = wording.format(labels[i], where, f"{100 * share[i]:.2g}%")
            return [f"{said}, where {share[i] * size:,.0f} are expected; look for a bound, or slow mixing."]
    return []


def _unvisited(spans: Spans) -> Array:
    """Return the most probability beyond each element's draws, between two of them, and in a step of a grid.

    Rounding leaves many like gaps, so its step is what the third largest has over a gap of chance.
    """
    low = np.sort(spans.low.reshape(len(spans.low), -1))
    high = low if spans.low is spans.high else np.sort(spans.high.reshape(low.shape))
    gaps, size = np.partition(low[:, 1:] - high[:, :-1], -3)[:, -3:], low.shape[1]
    grid = (gaps[:, 0] - np.log(size) / size) * (not spans.discrete)
    return np.array([np.maximum(low[:, 0], 1 - high[:, -1]), gaps.max(axis=1), grid]).clip(0)


@np.errstate(all="ignore")
def unshared_tails(
    labels: Sequence[str],
    raw: Sequence[Array],
    columns: Sequence[Mapping[str, Array]],
    tolerance: float,
    whose: str,
) -> list[str]:
    """Doubt two sets of draws whose sds differ because one goes where the other never does.

    Heavy tails do that by chance. So either many draws must lie beyond the other's range, or the farthest
    must be too far for a Pareto tail fitted to the other's largest 2% (Hill, 1975).
    """
    flat, sds = [x.reshape(len(x), -1) for x in raw], [each["sampled_sd"] for each in columns]
    ess = _joint_ess(columns)
    for wide, narrow in ((0, 1), (1, 0)):
        for i in np.flatnonzero(sds[wide] - sds[narrow] > tolerance * sds[wide]).tolist():
            middle = np.median(flat[narrow][i])
            far, near = (np.abs(flat[side][i] - middle) for side in (wide, narrow))
            top = np.sort(near)[-max(2, len(near) // 50) :]
            hill = np.log(top / top[0]).mean()
            expected = len(far) / 50 * (far.max() / top[0]) ** (-1 / hill) if hill > 0 else 1
            if len(labels) * min(expected, np.exp(-np.mean(far > top[-1]) * ess[i])) < _RARE_EXCURSION:
                who = ("the draws", whose)
                return [
                    f"The sd of {labels[i]} is {sds[0][i]:.3g}, but {sds[1][i]:.3g} in {whose}: only "
                    f"{who[wide]} went as far as {flat[wide][i, np.argmax(far)]:.3g}. Look for a missed "
                    "mode, or for outlying draws."
                ]
    return []


def fractions(density: LogDensity, values: Values) -> list[Fault]:
    """Return a fault for each discrete variable of a model whose draws are not all whole numbers."""
    return [
        Fault(name, "support", f"{name} is a whole number in the model, but not in the draws.")
        for name in density.names
        if name in density.discrete and (values[name] % 1).any()
    ]


def ruled_out(density: LogDensity, values: Values, impossible: Array) -> list[Fault]:
    """Return the fault of draws at which the model's density is 0, unless rounding may be the cause."""
    if any(density.supports.get(n, Support()).constraint or rounding.detect(x) for n, x in values.items()):
        return []
    blamed = []
    for name, x in values.items():
        support = density.supports.get(name, Support())
        if name not in density.discrete:
            on_edge = (x == support.lower) | (x == support.upper) | (x == 0)
            impossible = impossible & ~on_edge.reshape(len(x), -1).any(axis=1)
        blamed += [name] if np.any((x < support.lower) | (x > support.upper)) else []
    names = ", ".join(blamed or values)
    message = f"{impossible.sum():,} of the draws of {names} lie where the model has no probability."
    return [Fault(names, "support", message)] if impossible.any() else []


def shared_draws(first: Array, second: Array) -> bool:
    """Say whether two sets of (element, chain, draw) draws are largely the same draws."""
    x, y = (np.unique(each[np.argmax(np.any(first % 1 != 0, axis=(1, 2)))]) for each in (first, second))
    # Draws on a grid meet by chance, but then they also repeat within a set.
    distinct = len(x) > 0.9 * first[0].size and len(y) > 0.9 * second[0].size
    return distinct and len(np.intersect1d(x, y, assume_unique=True)) > min(len(x), len(y)) / 2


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
    constant = same & ((1 - mass[:, 0]) * chains * length <= 10)
    # A right chain may keep one value for a while, but gets a fresh chance to leave every 50 draws or so.
    frozen = np.prod(np.where(still, mass, 1.0) ** (length / 50), axis=1) < _RARE / len(labels)
    messages = {
        i: f"A chain of {labels[i]} never moves, though the posterior is spread out."
        for i in np.flatnonzero(frozen).tolist()
    }

    means = polynomials[:2].mean(axis=3)
    apart = np.ptp(means, axis=2).max(axis=0)[:, None] > _APART
    suspect = (np.abs(means) > max(_APART, _APART_ERRORS / np.sqrt(length))) & apart & ~still
    degree, element, chain = np.nonzero(suspect)
    z = np.abs(means[suspect]) * np.sqrt(mixing.ess_of_mean(polynomials[degree, element, chain, None]))
    for k in np.argsort(-z)[: np.count_nonzero(z > _APART_ERRORS)]:
        messages.setdefault(
            element[k],
            f"The chains of {labels[element[k]]} stay in different parts of the posterior, and chain "
            f"{chain[k]} covers only some of it.",
        )
    return [Fault(labels[i], "mixing", message) for i, message in messages.items()], constant


def copied_chains(raw: Sequence[Array]) -> str | None:
    """Chains run from one seed look converged, and claim several times the information that they hold."""
    moving = [x[np.ptp(x, axis=2).all(axis=1)] for x in raw]
    chains = [b"".join(x[:, chain].tobytes() for x in moving) for chain in range(raw[0].shape[1])]
    if (chains[0] and len(set(chains)) < len(chains)) or any(_in_step(x[0]) for x in moving[:4] if len(x)):
        return (
            "Some chains, or stretches of them, are copies of each other or move in step, so their errors "
            "cannot be judged; give each its own seed."
        )
    return None


def _in_step(x: Array) -> bool:
    """Say whether (chain, draw) draws rise and fall as they did long before, or in another chain.

    Chains of one seed do, from any starts. The other lags give the standard error, so a cycle does not count.
    """
    signs = np.sign(np.diff(x.ravel().astype(float)))
    size = fft.next_fast_len(2 * len(signs), real=True)
    power = np.abs(fft.rfft([signs, np.abs(signs)], size)) ** 2
    alike, moves = fft.irfft(power, size)[:, max(10, len(signs) // 32) : len(signs)]
    z = alike[moves > 0.5] / np.sqrt(moves[moves > 0.5])
    # Antithetic and quasi-random draws have troughs as deep as their peaks.
    return bool(z.size and z.max() > max(_IN_STEP * max(1, np.sqrt(np.mean(z**2))), -1.3 * z.min()))


def underflow(labels: Sequence[str], lost: Array) -> str | None:
    """Say so if much of a posterior is ``lost`` beyond floating point."""
    if not lost.max() > MOST_LOST:
        return None
    return (
        f"{100 * lost.max():.2g}% of the posterior of {labels[int(np.argmax(lost))]} lies closer to an "
        "end of its range than a float can hold, so the draws can neither confirm nor refute it."
    )
