"""Second ways to what a weighing reports, for the referee.

The density identity proves each reading's evidence and joint posterior. The rest is summed again from those
proved tables, or from a plain least-squares fit.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.answers import Answer, Evidence, Recomputed, Unchecked
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table
from bayes_ppl.models.change_point.rivals.joint import AccountsJoint, AnyWeighing, accounts_in_pymc
from bayes_ppl.models.change_point.rivals.priors import STEEPNESS, design
from bayes_ppl.models.change_point.rivals.weighing import Account, listed
from bayes_ppl.models.change_point.series import Series

#: The longest series whose weighing is refereed, with one change and with many: a few seconds' work.
LONGEST_ONE, LONGEST_MANY = 5000, 300
#: More rounding in a log evidence than this would pass for a slip in the density identity.
MOST_ROUNDING = 5e-9
_LEVELS = np.array([0.025, 0.5, 0.975])


class Proved(NamedTuple):
    """An account with its posterior probability, and its joint's table of changes."""

    account: Account
    weight: float
    log_changes: Array


def evidence(weighing: AnyWeighing, whose: str = "the rivals") -> tuple[list[Answer], list[Proved]]:
    """Return the answers that prove each reading, and the accounts as those have them."""
    answers: list[Answer] = [
        Unchecked("the rival explanations' priors and the suspected outliers, which are set from the data")
    ]
    logs, tables = [], []
    for reading in weighing.readings:
        joint, model = AccountsJoint(weighing, reading), accounts_in_pymc(weighing, reading)
        given = [f"{reading.outliers.size:,} as outliers"] * bool(reading.outliers.size) + [reading.kind]
        name = ", given ".join(filter(None, [f"the evidence of {whose}", listed([*filter(None, given)])]))
        answers.append(Evidence(name, joint.log_evidence, joint, model))
        logs += list(joint.log_accounts + joint.log_evidence + reading.log_prior)
        tables += [joint.log_changes(i) for i in range(len(joint.accounts))]
    return answers, list(map(Proved, weighing.accounts, special.softmax(logs), tables))


def settings(weighing: AnyWeighing, model: Series) -> Recomputed:
    """Return what the user stated, as both engines were given it, beside the fields that it came from."""
    pairs = [(sum(noise.probability for noise in weighing.readings[0].noises), 1.0)]
    for reading in weighing.readings:
        if model.time is not None and model.time.dtype.kind in "iufmM":
            time = model.time.astype(float)
            pairs += zip(
                reading.clock, np.interp(time[reading.positions], time[[0, -1]], [0, 1]), strict=True
            )
        for noise in () if model.of_counts else reading.noises:
            found = {
                "prior_mean": reading.mean,
                "prior_sd": np.sqrt(noise.scale / noise.shape / noise.count),
                "prior_count": noise.count,
                "prior_scale": noise.scale,
            }
            stated = {name: model._chosen(name) for name in found if name in model.specs}
            pairs += [(found[name], value) for name, value in stated.items() if value is not None]
            if (noise_sd := getattr(model, "noise_sd", None)) and not noise.correlation:
                pairs.append((np.sqrt(noise.scale / noise.shape), noise_sd))
    return Recomputed("the rival explanations' stated priors and times", *np.transpose(pairs))


def scale(weighing: AnyWeighing, model: Series) -> Answer:
    """Return the series as both engines were given it, beside the data that it came from."""
    source, seen = weighing.readings[0].source, model.positions
    if source.seasonal or source.weights is not None:
        return Unchecked(
            "the adjustment for a season or for unequal sizes, before the explanations are compared"
        )
    values = source.values[seen]
    if source.roots:
        return Recomputed(
            "the square roots of the counts",
            1 + source.roots.size * source.roots.rates(values),
            1 + model.present,
        )
    return Recomputed("the series on which explanations were compared", values, model.present)


def weights(proved: list[Proved], prob_change: float, whole: Table, shown: Table) -> Iterator[Answer]:
    """Yield ``prob_change``, the ``whole`` table of weights, and the total of the one that is ``shown``."""
    totals: dict[object, float] = {}
    for account, weight, _ in proved:
        key = account.form.changes, account.rivals
        totals[key] = totals.get(key, 0) + weight
    chance = sum(weight for account, weight, _ in proved if account.form.changes)
    sums = [table["probability"][table["change"]].sum() for table in (whole, shown)]
    yield Recomputed("prob_change", np.array([prob_change, *sums]), np.full(3, chance))
    yield Recomputed(
        "each explanation's probability", whole["probability"], np.sort(list(totals.values()))[::-1]
    )


def leaders(proved: list[Proved], best: Account) -> list[Proved]:
    """Return the changing accounts with the rivals of ``best``, weighted among themselves."""
    group = [each for each in proved if each.account.form.changes and each.account.rivals == best.rivals]
    total = sum(each.weight for each in group)
    return [each._replace(weight=each.weight / total) for each in group] if total else []


def by_row(account: Account, chances: Array, size: int) -> Array:
    """Return probabilities for the gaps between kept points as those for the gaps between rows."""
    rows = account.reading.positions
    return np.diff(np.interp(np.arange(size), rows, np.append(0, chances.cumsum())))


def many_changes(proved: list[Proved], size: int) -> tuple[Array, Array]:
    """Return the probability of a change in each gap and of each number, by walking back from the end."""
    gaps, counts = np.zeros(size - 1), np.zeros(size + 1)
    for account, weight, table in proved:
        if not account.form.changes:
            counts[0] += weight
            continue
        steps, at = np.exp(table), np.append(np.zeros(len(table)), 1)
        visits = np.zeros(len(table))
        for count in range(len(table)):
            at = np.append(at[1:] @ steps, 0)
            counts[count] += weight * at[0]
            visits += at[:-1]
        gaps += weight * by_row(account, visits[1:], size)
    return gaps, counts


def shortfall(table: Array, starts: Array) -> float:
    """Return how far the log probability of a segmentation lies below the highest."""
    highest = np.zeros(len(table) + 1)
    for end, row in enumerate(table, 1):
        highest[end] = np.max(row[:end] + highest[:end])
    return float(highest[-1] - table[np.append(starts[1:], len(table)) - 1, starts].sum())


def _least_squares(account: Account, first: int, stop: int, degree: int, time: float) -> tuple[float, ...]:
    """Return a segment's level at ``time``, its variance over the noise's, and the sum of squares."""
    from scipy import linalg

    reading, noise = account.reading, account.noise
    start, x = reading.clock[first], reading.values[first:stop] - reading.mean
    rows = np.column_stack(np.broadcast_arrays(*design(reading.clock[first:stop], start, degree), x))
    r = np.append(0, noise.correlation ** np.diff(reading.positions[first:stop]))
    # The filter as a ratio of two bidiagonal matrices.
    taken = np.append(noise.share, reading.gains(noise)[first + 1 : stop])
    surprises = rows - r[:, None] * np.roll(rows, 1, axis=0)
    surprises = linalg.solve_banded((1, 0), [np.ones(r.size), np.roll(r, -1) * (taken - 1)], surprises)
    fresh = (1 - noise.explained * r**2) / (1 if reading.weights is None else reading.weights[first:stop])
    prior = np.sqrt(noise.count) * np.diag([1, *[1 / STEEPNESS] * degree, 0])[:-1]
    stacked = np.vstack([surprises / np.sqrt(fresh)[:, None], prior])
    inverse, powers = np.linalg.pinv(stacked[:, :-1]), np.array(design(time, start, degree))
    coefficients = inverse @ stacked[:, -1]
    residuals = stacked[:, -1] - stacked[:, :-1] @ coefficients
    return reading.mean + powers @ coefficients, np.sum(np.square(powers @ inverse)), residuals @ residuals


def levels(account: Account, starts: Array, degrees: Array, times: Array, *, shared: bool) -> Array:
    """Return the 2.5%, 50% and 97.5% points of each segment's level at its one of ``times``."""
    account = account.plain
    stops = np.append(starts[1:], account.reading.values.size)
    fits = [_least_squares(account, *each) for each in zip(starts, stops, degrees, times, strict=True)]
    (loc, spread, squares), n = np.transpose(fits), stops - starts
    if shared:
        n, squares = n.sum(), squares.sum()
    df = 2 * account.noise.shape + n
    scale = np.sqrt(spread * (2 * account.noise.scale + squares) / df)
    return loc + scale * special.stdtrit(df, _LEVELS[:, None])


def shift(group: list[Proved], reported: Distribution, *, shared: bool) -> Recomputed:
    """Return the probability below each of some reported quantiles of the size of the change."""
    points, below = reported.ppf(_LEVELS), np.zeros(len(_LEVELS))
    for proved, weight, table in group:
        account = proved.plain
        noise, size, degree = account.noise, account.reading.values.size, account.form.degree or 0
        for k in (np.flatnonzero(weight * np.exp(table) > 1e-12) + 1).tolist():
            time = account.reading.clock[k]
            old, new = (_least_squares(account, low, high, degree, time) for low, high in ((0, k), (k, size)))
            if shared:
                df = 2 * noise.shape + size
                scale = np.sqrt((old[1] + new[1]) * (2 * noise.scale + old[2] + new[2]) / df)
                chance = special.stdtr(df, (points - new[0] + old[0]) / scale)
            else:
                dfs = 2 * noise.shape + k, 2 * noise.shape + size - k
                ratio = (2 * noise.scale + new[2]) / dfs[1] / ((2 * noise.scale + old[2]) / dfs[0])
                chance = special.fdtr(*dfs, points / ratio)
            below += weight * np.exp(table[k - 1]) * chance
    return Recomputed("the size of the shift", _LEVELS, below)
