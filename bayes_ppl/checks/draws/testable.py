"""Which draws can be tested at all, and what stands against the rest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from bayes_ppl.checks.draws import rounding, scores
from bayes_ppl.checks.draws.joint import conditionals, reference
from bayes_ppl.checks.quantities import Quantity, evaluate
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values, end_to_end
from bayes_ppl.distributions.empirical import Empirical, reference_generator

#: With fewer draws a chain than this, no autocorrelation can be estimated and nothing is tested.
FEWEST_DRAWS = 20
#: The mean square by which rounding may move uniforms. A step of 0.25 sd does that: 0.5% more variance.
_MOST_MOVED = 4e-4
_TRIAL_DRAWS = 200


def usable(draws: Mapping[str, Array]) -> tuple[dict[str, Array], list[str]]:
    """Return the finite draws, with their chains end to end, and a doubt about each other."""
    chains, length = next(iter(draws.values())).shape[:2]
    if length < FEWEST_DRAWS or not chains:
        short = f"Chains of {length} draws are too short to test." if chains else "There are no chains."
        return {}, [f"{short} Arrays are read as (chain, draw, ...)."]
    flat, doubts = {}, []
    for name, array in draws.items():
        if bad := int((~np.isfinite(array)).sum()):
            doubts.append(f"{bad:,} of the draws of {name} are NaN or infinite, so it was not checked.")
        else:
            flat[name] = array
    return end_to_end(flat), doubts


def testable(draws: Mapping[str, Array], exact: Joint) -> tuple[dict[str, Array], list[str]]:
    """Return the ``usable`` draws that rounding has not spoilt, and a doubt about each other variable."""
    flat, doubts = usable(draws)
    doubts[:0] = [f"There are no draws of {n}, so it was not checked." for n in exact.names if n not in draws]
    for name, grid in _too_coarse(flat, exact).items():
        del flat[name]
        doubts.append(rounding.too_coarse(name, grid))
    return flat, doubts


@np.errstate(all="ignore")
def _too_coarse(flat: Values, exact: Joint) -> dict[str, rounding.Rounding]:
    """Return the variables whose rounding would spoil even exact draws, alone or given other variables."""
    grids = {name: grid for name, x in flat.items() if (grid := rounding.detect(x))}
    if not grids:
        return {}
    before = exact.draw(_TRIAL_DRAWS, reference_generator())
    grids = {n: grid for n, grid in grids.items() if not np.array_equal(grid.apply(before[n]), before[n])}
    after = before | {
        name: grid.apply(before[name]).astype(before[name].dtype) for name, grid in grids.items()
    }

    old, new = (_uniforms(exact, values, grids) for values in (before, after))
    coarse = set[str]()
    for key in old:
        # Small errors in many elements add up in their sum of squares, hence the norm.
        moved = np.linalg.norm(np.mean((new.get(key, np.nan) - old[key]) ** 2, axis=(1, 2)))
        if not moved <= _MOST_MOVED:
            coarse.update(key[1])

    def near(name: str) -> bool:
        """No rounding excuses draws that lie somewhere else altogether."""
        middle = np.asarray(np.median(flat[name], axis=0))
        outside = np.maximum(after[name].min(axis=0) - middle, middle - after[name].max(axis=0))
        return bool(np.all(outside <= grids[name].step(middle) / 2))

    return {name: grid for name, grid in grids.items() if name in coarse and near(name)}


def _uniforms(exact: Joint, values: Values, names: Iterable[str]) -> dict[tuple[str, tuple[str, ...]], Array]:
    """Return the uniforms of ``names`` alone and of all conditionals, by the variables that each rests on."""
    alone = {n: exact[n].marginal().cdf(values[n]) for n in names if n in exact}
    return {("marginal", (name,)): scores.by_element(x, 1) for name, x in alone.items()} | {
        ("conditional", c.whole.explained_by): c.spans.high for c in conditionals(exact, values, {}, 1)
    }


@np.errstate(all="ignore")
def derived(name: str, quantity: Quantity, exact: Joint, flat: Values) -> tuple[Empirical, Array]:
    """Return the distribution of a user's quantity over exact draws, and its value at each of ``flat``."""
    at = partial(evaluate, name, quantity, data=getattr(exact, "model", None))
    known, rng = reference(exact, at), reference_generator()
    if not np.isfinite(known).all():
        raise InputError(f"the quantity {name!r} must be finite; got NaN or infinity at some exact draws.")
    trial = exact.draw(_TRIAL_DRAWS, rng)
    nudged = {n: x * rng.normal(1, 1e-13, x.shape) if x.dtype.kind == "f" else x for n, x in trial.items()}
    if np.std(at(nudged) - at(trial)) > np.std(known):
        raise InputError(f"the quantity {name!r} must vary; got one that is constant but for rounding.")
    # A table of draws holds whole numbers as floats, and the quantity may index with them.
    whole = {n: x.astype(int) for n, x in flat.items() if trial[n].dtype.kind == "i" and not (x % 1).any()}
    return Empirical(known.astype(int) if not (known % 1).any() else known), at({**flat, **whole})
