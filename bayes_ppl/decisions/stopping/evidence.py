"""What the stopping rules look at: posteriors and e-values, for one test or for many simulated ones.

Given the successes of two arms in one block of users, under equal rates those of the first arm are
hypergeometric, whatever the rate. Write U for their excess over the mean and V for their variance. A
hypergeometric count is a sum of independent Bernoulli variables, so for ``s > 0``

    E exp(s U - (exp(s) - 1 - s) V) <= 1.

The product over blocks is a supermartingale, and so is its average over ``s``: the e-value.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.ab.densities import BetaDensities
from bayes_ppl.models.ab.prob_best import rank_arms
from bayes_ppl.models.ab.prob_best_batch import rank_arms_batch

#: Batches are joined into one block until two arms each have this many new trials.
LEAST_BLOCK = 10
# The sizes of effect that the e-value averages over, in doublings of the central one, and their weights.
_DOUBLINGS = np.arange(-10, 5)
_LOG_WEIGHTS = np.log(1 / (1 + _DOUBLINGS**2) / np.sum(1 / (1 + _DOUBLINGS**2)))


@dataclass(frozen=True, eq=False)
class Setting:
    """The Beta prior, the position of the control, and which direction is better."""

    alpha: float | Array
    beta: float | Array
    control: int
    lower_is_better: bool


class Evidence:
    """The running totals of ``tests`` tests, which have the same trials but their own successes."""

    def __init__(self, setting: Setting, arms: int, tests: int = 1) -> None:
        self.setting, self._exact = setting, tests == 1
        self.successes, self.trials = np.zeros((tests, arms)), np.zeros(arms)
        #: The trials that wait for their block to fill.
        self.held = np.zeros(arms)
        self._held_successes = np.zeros((tests, arms))
        self._excess, self._variance = np.zeros((2, tests, arms, arms))

    def add(self, successes: Array, trials: Array) -> None:
        """Take in one batch: (tests, arms) successes, and the trials of each arm."""
        vars(self).pop("ranking", None)
        self.successes, self.trials = self.successes + successes, self.trials + trials
        k, n = self._held_successes + successes, self.held + trials
        if np.sort(n)[-2] >= LEAST_BLOCK:
            both, total = k[:, :, None] + k[:, None, :], np.maximum(n[:, None] + n, 2)
            # Where either arm has no trials, both terms are 0.
            self._excess += (k[:, :, None] * n - k[:, None, :] * n[:, None]) / total
            self._variance += both * (total - both) * (n[:, None] * n / total**2 / (total - 1))
            k, n = 0 * k, 0 * n
        self._held_successes, self.held = k, n

    def keep(self, tests: Array) -> None:
        """Drop all but some of the tests."""
        vars(self).pop("ranking", None)
        for name in ("successes", "_held_successes", "_excess", "_variance"):
            setattr(self, name, getattr(self, name)[tests])

    @cached_property
    def ranking(self) -> tuple[Array, Array]:
        """The (tests, arms) probabilities of being best, and expected losses."""
        a, b = self.setting.alpha + self.successes, self.setting.beta + (self.trials - self.successes)
        if not self._exact:
            return rank_arms_batch(a, b, self.setting.lower_is_better)
        ranking = rank_arms(BetaDensities(a[0], b[0]), self.setting.lower_is_better)
        return ranking.prob_best[None], ranking.expected_loss[None]

    def log_e_values(self, effect: float, above: float | None = None) -> Array:
        """Return each arm's log e-value against its closest rival, centred on the log odds ratio ``effect``.

        Those that cannot exceed a positive ``above`` are not worked out, and are returned as ``-inf``.
        """
        excess = -self._excess if self.setting.lower_is_better else self._excess
        itself = np.eye(len(self.trials), dtype=bool)
        wanted = np.ones(self.successes.shape, dtype=bool)
        if above is not None:
            wanted = (((excess > 0) & (excess**2 >= 2 * above * self._variance)) | itself).all(axis=2)
        s = effect * 2.0**_DOUBLINGS
        terms = excess[wanted][..., None] * s - self._variance[wanted][..., None] * (np.expm1(s) - s)
        pairs = np.logaddexp.reduce(terms + _LOG_WEIGHTS, axis=-1)
        logs = np.full(wanted.shape, -np.inf)
        logs[wanted] = np.where(itself[np.nonzero(wanted)[1]], np.inf, pairs).min(axis=1)
        return logs
