"""What the pairs so far show, and whether to take more.

The pairs are independent, so the sum of a statistic's changes over the root of their squares is a standard
Normal if the kernel is right, however slowly it mixes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_ppl.checks.kernel.pairs import RULED_OUT, Tally
from bayes_ppl.core.inputs import Array

#: A bound is the estimate plus this many standard errors. The largest of many estimates adds about as many.
ERRORS = 3
#: An element that has changed fewer times than this counts as moving that much less, whatever its jumps.
_FEWEST_MOVES = 100
#: A well-tuned random walk in one dimension has a movement of about 0.4.
_SLOW = 0.2
#: A p-value below this, before allowing for the looks, is looked into although the bound is met.
_SUSPECT = 0.02


@dataclass(frozen=True)
class Plan:
    """``jumps`` are an exact Gibbs update's. ``scope`` marks the elements that must move.

    The evidence is looked at after each of ``looks`` draws, and each look has an equal share of ``level``.
    """

    jumps: Array
    scope: Array
    looks: tuple[int, ...]
    level: float
    tolerance: float


class Evidence:
    """Arrays have a row for each update; the last is the whole step."""

    def __init__(self, tally: Tally, plan: Plan) -> None:
        self.tally, self.plan, steps = tally, plan, tally.steps
        # Many tiny moves one way, as round a circle, may be balanced by a rare jump that is yet to be seen.
        unseen = np.pad(_FEWEST_MOVES * plan.jumps, (0, tally.squares.shape[1] - len(plan.jumps)))
        #: Each statistic's mean change, in standard errors.
        self.z = tally.changes / np.maximum(tally.squares, unseen + 1e-300) ** 0.5
        # Each draw that gave no pair might have cancelled one that did, which moves z by at most this.
        self._slack = np.sqrt(tally.failed)
        self.size = np.maximum(0, np.abs(self.z) - self._slack[:, None])
        #: How often each update left the support, in standard errors above the prior's own draws that did.
        self.exits = np.sqrt([tally.errors[u, RULED_OUT] for u in range(len(self.z))]) - np.sqrt(tally.lost)
        self.tests = max(1, int(np.count_nonzero(tally.squares)))
        self.threshold = float(-special.ndtri(plan.level / (2 * self.tests * len(plan.looks))))
        self.largest = np.maximum(self.size.max(axis=1), self.exits)
        self.wrong = self.largest >= self.threshold
        jumps = tally.squares[:, : len(plan.jumps)] / np.maximum(1, steps - tally.failed)[:, None]
        self._ratio = np.minimum(1, jumps / np.maximum(plan.jumps, 1e-300))
        #: Each element's mean squared jump, as a share of an exact Gibbs update's.
        self.movement = np.minimum(self._ratio, tally.moves / _FEWEST_MOVES)
        plain = np.abs(tally.changes) / np.maximum(tally.squares, 1e-300) ** 0.5
        self._drift = (plain.max(axis=1) + ERRORS + self._slack) / np.sqrt(steps)

    def p_value(self, z: Array) -> Array:
        """Return p-values that allow for every test and look."""
        return np.minimum(1, 2 * special.ndtr(-z) * self.tests * len(self.plan.looks))

    @property
    def bounds(self) -> Array:
        """The most that each update can plausibly bias a mean, in sds; the last covers the whole scope."""
        covered = np.vstack([self.tally.moves[:-1] > 0, self.plan.scope])
        least = np.where(covered, self.movement, 1).min(axis=1)
        return _bias(self._drift, np.where(covered.any(axis=1), least, 0))

    @property
    def too_many_failed(self) -> bool:
        """Whether failures alone use up half of the tolerance."""
        return bool(_bias(self._slack.max() / np.sqrt(self.tally.steps), 1) > self.plan.tolerance / 2)

    @property
    def out_of_reach(self) -> Array:
        """The elements that move too little for the bound to be met by the last look."""
        best = _bias(2 * ERRORS / self.plan.looks[-1] ** 0.5, self._ratio[-1])
        return self.plan.scope & (best > self.plan.tolerance)

    @property
    def slow(self) -> Array:
        """The elements whose small moves, and not a want of steps, keep the bound from being met."""
        return self.out_of_reach & (self.movement[-1] < _SLOW) & (self.bounds[-1] > self.plan.tolerance)

    @property
    def settled(self) -> bool:
        """Whether more steps would tell no more, given that no fault is found.

        A kernel that cannot reach "agree" still takes the steps that a good one needs, to find any fault.
        """
        if 2 * special.ndtr(-self.largest.max()) * self.tests < _SUSPECT:
            return False
        if self.too_many_failed:
            return bool(_bias(2 * ERRORS / self.tally.steps**0.5, 1) <= self.plan.tolerance)
        least = self.movement[-1, self.plan.scope & ~self.out_of_reach].min(initial=1)
        return bool(_bias(self._drift[-1], least) <= self.plan.tolerance)


def _bias(drift: Array | float, movement: Array | float) -> Array:
    """Return the bias, in sds, at which a chain settles if each step drifts by this share of its own size.

    In an autoregression with correlation ``1 - movement``, a step's size is ``sqrt(2 movement)`` sds, and
    a drift in each step adds up to ``1 / movement`` times as much.
    """
    with np.errstate(divide="ignore"):
        return drift * np.sqrt(2 / np.asarray(movement, dtype=float))
