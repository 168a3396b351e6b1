"""A quick look at the density identity in many cases at once, to find those that need the whole of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayes_ppl.checks.conditionals.restricted import CASE
from bayes_ppl.checks.conditionals.update import Claimed, Update
from bayes_ppl.checks.identity.residual import Baseline, Evaluation, Residuals, stack, take
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values

#: Draws from each claim. As many points again are pushed into its tails.
_DRAWS = 5
#: Up to this many values of a discrete element are tried, and up to this many single changes of a vector.
_MOST_VALUES = 64


class _EachCase(Joint):
    """The claims of several cases, of which the variable ``CASE`` chooses one."""

    def __init__(self, claims: Sequence[Claimed]) -> None:
        super().__init__(claims[0].joint.factors)
        self._claims = claims

    def log_density(self, values: Values) -> Array:
        total = np.empty(len(values[CASE]))
        for case, claimed in enumerate(self._claims):
            rows = np.flatnonzero(values[CASE] == case)
            total[rows] = claimed.joint.log_density(take(values, rows))
        return total


def _other_values(claimed: Claimed, name: str, drawn: Values, rng: np.random.Generator) -> Values:
    """Return a draw with one element changed, in many ways: a claim that is nearly sure draws no others."""
    x = drawn[name].reshape(len(drawn[name]), -1)
    ends = claimed.joint.given(name, take(drawn, [0])).support()
    low, high = (np.broadcast_to(end, drawn[name][:1].shape).ravel() for end in ends)
    low, high = np.fmax(low, x[0] - _MOST_VALUES // 2) - 1, np.fmin(high, x[0] + _MOST_VALUES // 2) + 1
    counts = (high - low + 1).astype(int)
    elements = np.repeat(np.arange(len(low)), counts)
    values = low[elements] + np.arange(len(elements)) - (np.cumsum(counts) - counts)[elements]
    chosen = rng.permutation(len(values))[: 2 * _MOST_VALUES]
    changed = np.repeat(x[:1], len(chosen), axis=0)
    changed[np.arange(len(chosen)), elements[chosen]] = values[chosen]
    # Wholly random points show an error in any element, however many there are.
    mixed = low + 1 + np.floor(rng.random((_DRAWS, len(low))) * (counts - 2))
    moved = np.vstack([changed, mixed]).astype(int).reshape(-1, *drawn[name].shape[1:])
    return {**take(drawn, [0] * len(moved)), name: moved}


@np.errstate(all="ignore")
def trial_points(claimed: Claimed, rng: np.random.Generator) -> Values:
    """Return draws from the claim first, then the state's own value, and points in and past the tails."""
    density, drawn = claimed.density, claimed.joint.draw(_DRAWS, rng)
    drawn = {name: x.astype(int if name in density.discrete else float) for name, x in drawn.items()}
    reach = np.geomspace(1, 30, _DRAWS)
    pushed = {
        name: x if name in density.discrete else x + ((x - np.roll(x, 1, axis=0)).T * reach).T
        for name, x in drawn.items()
    }
    swept = [_other_values(claimed, name, drawn, rng) for name in drawn if name in density.discrete]
    return stack(drawn, claimed.current, pushed, *swept)


@np.errstate(all="ignore")
def screen(update: Update, claims: Sequence[Claimed], rng: np.random.Generator) -> Array:
    """Return three rows, with a column for each case.

    They hold the range of the residual over draws from the claim, what rounding explains of that, and the
    largest residual anywhere in units of rounding. That is infinite if the supports differ.
    """
    parts = [trial_points(claimed, rng) for claimed in claims]
    sizes = [len(next(iter(part.values()))) for part in parts]
    points = stack(*parts) | {CASE: np.repeat(np.arange(len(claims)), sizes)}
    # A second case makes the density take the variable CASE, even if there is only one.
    density = update.restricted([claimed.case for claimed in (*claims, claims[0])])[0]
    found = Residuals(density, _EachCase(claims), points, rng).evaluate(points)
    columns = (found.model, found.claim, found.noise, found.stable)
    own = zip(*(np.split(column, np.cumsum(sizes)[:-1]) for column in columns), strict=True)
    return np.transpose(
        [_judge(Evaluation({}, *each), claimed.joint) for each, claimed in zip(own, claims, strict=True)]
    )


def _judge(found: Evaluation, claim: Joint) -> tuple[float, float, float]:
    inside = np.flatnonzero(found.usable[:_DRAWS])
    if len(inside) < 2:
        ruled_out = np.isfinite(found.claim) & (found.model == -np.inf) & found.stable
        return np.nan, np.nan, np.inf if ruled_out[:_DRAWS].any() else np.nan
    best = inside[np.argmin(found.noise[inside])]
    noise = float(np.median(found.noise[inside]))
    baseline = Baseline(found.residual[best], found.claim[best], noise, getattr(claim, "rounding", 0.0))
    tolerance, strays = baseline.tolerance(found), np.abs(found.residual - baseline.residual)
    excess = np.inf if baseline.mismatched(found).any() else np.max((strays / tolerance)[found.usable])
    # A discrete claim may draw one value only, so its near rivals count too.
    likely = found.usable & (baseline.plausibility(found) > -_DRAWS)
    likely[inside] = True
    return float(np.ptp(found.residual[likely])), float(np.median(tolerance[inside])), excess
