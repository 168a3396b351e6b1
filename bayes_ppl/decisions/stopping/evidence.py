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
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.ab.ranking.densities import BetaDensities
from bayes_ppl.models.ab.ranking.prob_best import rank_arms
from bayes_ppl.models.ab.ranking.prob_best_batch import rank_arms_batch
from bayes_ppl.models.ab.strata import confounded, harmonic

#: Batches are joined into one block until two arms each have this many new trials.
LEAST_BLOCK = 10
#: Held trials of this many in one arm are not joined to a batch that fills a block by itself.
_LARGE_BATCH = 100
# The sizes of effect that the e-value averages over, in doublings of the central one, and their weights.
_DOUBLINGS = np.arange(-10, 5)
_LOG_WEIGHTS = np.log(1 / (1 + _DOUBLINGS**2) / np.sum(1 / (1 + _DOUBLINGS**2)))


@dataclass(frozen=True, eq=False)
class Setting:
    """The Beta prior, the position of the control, and which direction is better."""

    alpha: Any
    beta: Any
    control: int
    lower_is_better: bool
    #: Whether the posterior pools the batches even where that misleads.
    trust_model: bool = False


def _fills_a_block(trials: Array) -> bool:
    return np.sort(trials)[-2] >= LEAST_BLOCK


class Evidence:
    """The running totals of ``tests`` tests, which have the same trials but their own successes."""

    def __init__(self, setting: Setting, arms: int, tests: int = 1) -> None:
        self.setting, self._exact = setting, tests == 1
        self.successes, self.trials = np.zeros((tests, arms)), np.zeros(arms)
        #: The successes and trials that wait for their block to fill, by stratum.
        self.held: dict[str | None, tuple[Array, Array]] = {}
        #: Those of each full block, if there is one test.
        self.blocks: list[tuple[Array, Array]] = []
        self._excess, self._variance = np.zeros((2, tests, arms, arms))
        # Sums over blocks of the weight h, of h times the rate, and of h^2 / trials.
        self._weight, self._weighted, self._squares = 0.0, np.zeros((tests, arms)), np.zeros(arms)
        self._stratified = False

    def add(self, successes: Array, trials: Array, stratum: str | None = None) -> None:
        """Take in one batch of one stratum: (tests, arms) successes, and the trials of each arm."""
        self._forget()
        self.successes, self.trials = self.successes + successes, self.trials + trials
        self._stratified |= stratum is not None
        k, n = self.held.pop(stratum, (0 * successes, 0 * trials))
        if _fills_a_block(trials) and n.max() >= _LARGE_BATCH:
            # Much traffic that went to one arm alone would confound the batch that follows it.
            self._close(k, n)
            k, n = 0 * k, 0 * n
        if _fills_a_block(n + trials):
            self._close(k + successes, n + trials)
        else:
            self.held[stratum] = k + successes, n + trials

    def _close(self, k: Array, n: Array) -> None:
        both, total = k[:, :, None] + k[:, None, :], np.maximum(n[:, None] + n, 2)
        # Where either arm has no trials, both terms are 0.
        self._excess += (k[:, :, None] * n - k[:, None, :] * n[:, None]) / total
        self._variance += both * (total - both) * (n[:, None] * n / total**2 / (total - 1))
        if weight := float(harmonic(n)):
            self._weight += weight
            self._weighted += weight * k / n
            self._squares += weight**2 / n
        if self._exact and len(k):
            self.blocks.append((k[0], n))

    def keep(self, tests: Array) -> None:
        """Drop all but some of the tests."""
        self._forget()
        self.held = {stratum: (k[tests], n) for stratum, (k, n) in self.held.items()}
        for name in ("successes", "_weighted", "_excess", "_variance"):
            setattr(self, name, getattr(self, name)[tests])

    def _forget(self) -> None:
        for name in ("counts", "ranking"):
            vars(self).pop(name, None)

    @cached_property
    def counts(self) -> tuple[Array, Array, Array]:
        """The (tests, arms) successes and trials behind the posterior, and which tests' are not totals.

        Where totals would mislead, each arm has its standardised rate, in as many trials as that is worth.
        """
        k, n = self.successes, np.broadcast_to(self.trials, self.successes.shape)
        within = np.full(len(k), self._stratified and self._weight > 0)
        if not self._weight or (self.setting.trust_model and not self._stratified):
            return k, n, within
        rates, effective = self._weighted / self._weight, self._weight**2 / self._squares
        if not self._stratified and not np.allclose(effective, self.trials, rtol=1e-9):
            overall, sign = (
                k.sum(axis=1, keepdims=True) / self.trials.sum(),
                -1 if self.setting.lower_is_better else 1,
            )
            within = confounded(sign * k / n, self.trials, sign * rates, effective, overall * (1 - overall))
        return (
            np.where(within[:, None], np.minimum(rates, 1) * effective, k),
            np.where(within[:, None], effective, n),
            within,
        )

    @cached_property
    def ranking(self) -> tuple[Array, Array]:
        """The (tests, arms) probabilities of being best, and expected losses."""
        k, n, _ = self.counts
        a, b = self.setting.alpha + k, self.setting.beta + (n - k)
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
