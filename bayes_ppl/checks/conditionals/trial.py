"""One conditional, tried at many states."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_ppl.checks.conditionals.restricted import Case
from bayes_ppl.checks.conditionals.screen import screen, trial_points
from bayes_ppl.checks.conditionals.update import UndefinedError, Update
from bayes_ppl.checks.identity.check import check_identity
from bayes_ppl.checks.identity.residual import NEGLIGIBLE, stack, take
from bayes_ppl.checks.result import Identity
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

#: The elements of an array are each tried at a state of every origin, until the tries times the numbers of
#: data come to the first of these. They are each tried at some state, until that comes to the second.
_USUAL_WORK, _MOST_WORK = 5_000_000, 500_000_000
#: A list of distributions is tried at fewer states, so as to build about this many, but never fewer than 6.
_DISTRIBUTIONS = 600
#: Each value of a discrete variable is tried with one element, and with more up to so many cases in all.
_LEVEL_CASES = 40
#: Cases that are screened at once.
_BATCH = 32
#: So many of the worst suspects near the posterior get the whole identity, and as many elsewhere. Underflow
#: looks worst of all, so up to so many others follow, at random.
_WORST, _MOST_OTHERS = 6, 60
#: A case shows nothing if rounding could hide a residual this large.
_COARSEST = 1e-2
#: Nothing excuses a missing claim where the density is within a factor of a million of the usual one.
_ORDINARY = math.log(1e6)
#: Shares of the way from a usual state to an extreme one.
_SHARES = np.union1d(np.geomspace(1e-6, 1, 30), np.linspace(0, 1, 30))


def cases_for(update: Update, states: Sequence[Case], rng: np.random.Generator) -> list[Case]:
    """Pair states with elements, so that each element meets each origin. The posterior's come first."""
    indices, cases = update.indices, list[Case]()
    cost = max(update.density.data_size, sum(x.size for x in states[0].state.values()))
    # The first and the last meet every origin, as the ends of a series have formulas of their own.
    ends = list(dict.fromkeys([indices[0], indices[-1]]))
    inner = [indices[at] for at in 1 + rng.permutation(max(0, len(indices) - 2))]
    # An integral costs far more than the numbers that it handles.
    usual = _USUAL_WORK // 10 if update.collapsed else _USUAL_WORK
    origins = dict.fromkeys(state.origin for state in states)
    needed = min(len(ends) - (-len(inner) // len(origins)), _MOST_WORK // (3 * cost))
    for origin in origins:
        own = [state for state in states if state.origin == origin and not state.level]
        sweeps = int(np.clip(_DISTRIBUTIONS // (3 * update.cost), 2, len(own)))
        count = max(len(indices), min(sweeps * len(indices), 4 * len(own)))
        count = min(count, max(len(own), needed, usual // (3 * cost)))
        order = ends + inner
        for turn in range(count):
            sweep, at = divmod(turn, len(indices))
            cases.append(replace(own[(sweep + at) % len(own)], index=order[at]))
        # If there is not room for all, the next origin goes on where this one stopped.
        inner = inner[count - len(ends) :] + inner[: count - len(ends)]
    levels = [state for state in states if state.level in update.given_names]
    turns = range(max(len(levels), min(len(levels) * len(indices), _LEVEL_CASES)))
    return cases + [
        replace(levels[t % len(levels)], index=order[sum(divmod(t, len(levels))) % len(order)]) for t in turns
    ]


@dataclass(eq=False)
class Trial:
    """What was found for one conditional. Its three arrays are the rows that ``screen`` gives."""

    update: Update
    cases: list[Case]
    spread: Array
    tolerance: Array
    excess: Array
    identity: Identity | None = None
    #: A case in which the conditional is wrong, and why, if it is because the function gives nothing.
    failing: Case | None = None
    reason: str | None = None
    #: Why the function gave nothing in each case, where that is excused as an overflow.
    undefined: list[str] = field(default_factory=list)

    @property
    def judged(self) -> Array:
        """In which cases rounding left something to see."""
        return (self.tolerance <= _COARSEST) | (self.excess > 1)

    @property
    def near(self) -> Array:
        """Which cases are near the posterior."""
        return np.array([case.origin == "posterior" for case in self.cases])

    @property
    def untried(self) -> int:
        """How many elements were judged in no case."""
        return len(self.update.indices) - len({self.cases[at].index for at in np.flatnonzero(self.judged)})

    @property
    def holds(self) -> bool | None:
        """Whether the conditional is right; None if that could not be told."""
        if self.failing:
            return False
        passed = (self.tolerance <= _COARSEST) & (self.excess <= 1)
        shown = self.identity and self.identity.holds and passed[self.near].mean() > 0.5
        return True if shown and not self.untried else None


def identity_in(update: Update, case: Case, states: Sequence[Case], rng: np.random.Generator) -> Identity:
    """Run the whole identity in a case. It visits the screen's points too, and the values in ``states``."""
    claimed = update.claim(case, labelled=True)
    label = update.label(case) if case.index else None
    others = (replace(each, index=case.index) for each in states if not each.level)
    visited = stack(trial_points(claimed, rng), *(update.restricted([each], label)[1] for each in others))
    return check_identity(claimed.density, claimed.joint, None, rng, visited)


def run(
    update: Update,
    cases: list[Case],
    states: Sequence[Case],
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> Trial:
    """Screen every case, and give the whole identity to the first and to those that look wrong."""
    trial = Trial(update, [], np.empty(0), np.empty(0), np.empty(0))
    defined = _screened(trial, cases, states[0], rng, advance)
    # An element that met only extreme states, at which nothing could be seen, gets a usual one.
    again = {case.index for case in cases} - {cases[at].index for at in np.flatnonzero(trial.judged)}
    more = [replace(states[0], index=index) for index in sorted(again)]
    defined += _screened(trial, more, states[0], rng, lambda _: None)
    cases, tolerance, excess = trial.cases, trial.tolerance, trial.excess

    suspects = np.argsort(-excess)[: np.sum(excess > 1)]
    near = trial.near[suspects]
    worst = np.append(suspects[near][:_WORST], suspects[~near][:_WORST])
    for at in (*worst, *rng.permutation(np.setdiff1d(suspects, worst))[:_MOST_OTHERS]):
        identity = _confirmed(update, cases[at], states, rng)
        if identity:
            trial.identity, trial.failing, trial.reason = identity, cases[at], None
            return trial
        # The whole identity knows more kinds of rounding error than the screen does.
        excess[at] = 1
    if not trial.failing and defined:
        case = cases[next((at for at in defined if np.isfinite(tolerance[at])), defined[0])]
        trial.identity = identity_in(update, case, states, rng)
        trial.failing = case if trial.identity.holds is False else None
    return trial


def _screened(
    trial: Trial, cases: list[Case], usual: Case, rng: np.random.Generator, advance: Callable[[int], None]
) -> list[int]:
    """Add ``cases`` to the trial, and return the places of those in which the function gave a claim."""
    update, found, defined = trial.update, np.full((3, len(cases)), np.nan), list[int]()
    for first in range(0, len(cases), _BATCH):
        claims = {}
        for at, case in enumerate(cases[first : first + _BATCH], start=first):
            try:
                claims[at] = update.claim(case)
            except UndefinedError as error:
                found_at = (case, error) if case.origin == "posterior" else _unexcused(update, case, usual)
                if not found_at:
                    trial.undefined.append(str(error))
                elif not trial.failing:
                    trial.failing, trial.reason = found_at[0], str(found_at[1])
        defined += [len(trial.cases) + at for at in claims]
        if claims:
            found[:, list(claims)] = screen(update, list(claims.values()), rng)
        advance(len(cases[first : first + _BATCH]))
    trial.cases += cases
    trial.spread, trial.tolerance, trial.excess = np.hstack(
        [[trial.spread, trial.tolerance, trial.excess], found]
    )
    return defined


def _unexcused(update: Update, case: Case, usual: Case) -> tuple[Case, UndefinedError] | None:
    """Return an ordinary state, on the way to ``case``, at which the claim is missing too.

    If there is none, extreme continuous values or a state of no probability excuse it.
    """
    density, path = update.density, dict(take(case.state, [0] * len(_SHARES)))
    taken = set(path) if set(update.arguments) - set(path) else set(update.arguments)
    for name in [name for name, x in path.items() if x.dtype.kind == "f"]:
        gap = (case.state[name] - usual.state[name])[0] * (name in taken)
        path[name] = usual.state[name] + np.multiply.outer(_SHARES, gap)
    with np.errstate(all="ignore"):
        best, *heights = density.evaluate(stack(usual.state, path))[0]
    if not heights[0] > best - NEGLIGIBLE:
        return None
    for at in (0, np.flatnonzero(np.isclose(heights, heights[0], rtol=0, atol=_ORDINARY))[-1]):
        try:
            update.claim(milder := replace(case, state=take(path, [at])))
        except UndefinedError as error:
            return milder, error
    return _past_zero(update, case, take(path, [0]))


def _past_zero(update: Update, case: Case, mild: Values) -> tuple[Case, UndefinedError] | None:
    """Return a state at which the claim is missing for a sign alone, as without an ``abs``.

    The posterior may never reach that sign, but overflow does not set in exactly at zero.
    """
    density, sides = update.density, [dict(mild), dict(mild)]
    for name in set(density.names) - density.discrete - density.multivariate:
        for side, factor in zip(sides, (1e-6, -1e-6), strict=True):
            side[name] = mild[name] * np.where(mild[name] * case.state[name] < 0, factor, 1)
    before, after = (replace(case, state=side) for side in sides)
    if np.isfinite(density.evaluate(after.state)[0][0]):
        with suppress(UndefinedError):
            update.claim(before)
            try:
                update.claim(after)
            except UndefinedError as error:
                return after, error
    return None


def _beside(update: Update, case: Case, usual: Case) -> Iterator[Case]:
    """Yield the states a tenth nearer to the posterior, and a tenth further, if the model allows them."""
    density = update.density
    free = [name for name in density.names if name not in density.discrete | density.multivariate]
    for share in (0.1, -0.1):
        state = dict(case.state)
        for name in free:
            gap = usual.state[name] - state[name]
            state[name] = state[name] + share * np.sign(gap) * np.minimum(np.abs(gap), np.abs(state[name]))
        if math.isfinite(density.evaluate(state)[0][0]):
            yield replace(case, state=state)


def _confirmed(
    update: Update, case: Case, states: Sequence[Case], rng: np.random.Generator
) -> Identity | None:
    """Return the identity if it fails. Far out it must look wrong nearby too, which underflow does not."""
    if case.origin != "posterior" and (others := list(_beside(update, case, states[0]))):
        claims = []
        for other in others:
            try:
                claims.append(update.claim(other))
            except UndefinedError:
                return None
        if not (screen(update, claims, rng)[2] > 1).any():
            return None
    identity = identity_in(update, case, states, rng)
    return identity if identity.holds is False else None
