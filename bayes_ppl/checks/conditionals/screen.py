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
#: Values that are tried of a discrete element with no bound, and single changes of a vector.
_UNBOUNDED, _SINGLE = 64, 128
#: A bounded element takes all its values, up to this many.
MOST_VALUES = 2000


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
    """Return a draw with its elements at other values: a claim that is nearly sure draws no others."""
    x, own = drawn[name][0].ravel(), claimed.joint.given(name, take(drawn, [0]))
    low, high = (np.broadcast_to(end, drawn[name][:1].shape).ravel() for end in own.support())
    width = np.where(np.isfinite(high - low), np.minimum(high - low, MOST_VALUES - 1), _UNBOUNDED)
    first = np.clip(x - width // 2, low, high - width)
    # In the rows of this table, each element takes each of its values, beside random ones of the others.
    table = first + rng.permuted(np.arange(width.max() + 1)[:, None] % (width + 1), axis=0)
    ends = np.array([low - 1, low, high, high + 1])
    every = np.vstack([table, np.where(np.isfinite(ends), ends, x)])
    rows, elements = np.divmod(rng.permutation(every.size)[: max(_SINGLE, len(every))], len(x))
    moved = np.tile(x, (len(rows), 1))
    moved[np.arange(len(rows)), elements] = every[rows, elements]
    if len(rows) < every.size:
        # One value that the claim rules out would hide all the others in its row.
        shaped = table.astype(int).reshape(-1, *drawn[name].shape[1:])
        allowed = own.event_ndim or np.isfinite(own.logpdf(shaped)).reshape(table.shape)
        moved = np.vstack([moved, np.where(allowed, table, x)])
    moved = moved.astype(int).reshape(-1, *drawn[name].shape[1:])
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
