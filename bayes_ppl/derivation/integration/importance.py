"""Importance sampling at scrambled Sobol' points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.integration.frame import Frame
from bayes_ppl.derivation.integration.integrand import Integrand, Rule
from bayes_ppl.derivation.integration.modes import Mode

#: The points are this many independent shifts of one net, whose spread gives the standard error.
REPLICATES = 16
#: The error that is stated is this many standard errors.
MARGIN = 4
#: Sampling stops at the first standard error, in posterior sds. Above the second, the answer is refused.
_AIM, _WORST = 1e-4, 1e-2
#: Within so many times its aim, it may take so many times less work to reach it.
_NEARLY, _SPARING = 3, 4
#: The scale of the logistic proposal, a little wider than a standard Normal and with heavier tails.
_SCALE = 0.62
#: One point with more than this share of the weight shows that the proposal misses part of the posterior.
_HEAVIEST = 2e-3
#: The work of finding one coordinate of a point in another mode's frame.
_LOCATING = 30
_BITS, _MOST_SOBOL = 30, 1000


def sobol(power: int, size: int, rng: np.random.Generator) -> Array:
    """Return ``REPLICATES`` nets of ``2 ** power`` uniform points in ``size`` dimensions, end to end."""
    from scipy.stats import qmc

    even = min(size, _MOST_SOBOL)
    shifts = rng.integers(1 << _BITS, size=(REPLICATES, 1, even))
    points = (qmc.Sobol(even, bits=_BITS, rng=rng).random_base2(power) * (1 << _BITS)).astype(int)
    net = np.concatenate(
        [points ^ shifts, rng.integers(1 << _BITS, size=(REPLICATES, 1 << power, size - even))], axis=2
    )
    return ((net + 0.5) / (1 << _BITS)).reshape(REPLICATES << power, size)


def standard_error(weights: Array, values: Array) -> Array:
    """Return the standard error of the weighted mean of each column, whose rows are whole replicates."""
    centred = (values - weights @ values) * weights[:, None]
    return centred.reshape(REPLICATES, -1, values.shape[1]).sum(axis=1).std(axis=0, ddof=1) * REPLICATES**0.5


class Proposal:
    """A mixture with a frame round each mode, fitted to the posterior by a few rounds of weighted points."""

    def __init__(self, f: Integrand, modes: Sequence[Mode], rng: np.random.Generator) -> None:
        self.f, self._frames = f, [Frame(f, mode) for mode in modes]
        self._shares = self._evened(np.array([mode.log_mass for mode in modes]))
        #: The work of weighing one point.
        self.cost = f.cost + _LOCATING * f.size * (len(modes) - 1)
        most = min(1000 * f.size * len(modes), f.work.left / self.cost / 12)
        count = f.affordable(2e7, 200 * f.size, max(int(most), 200 * f.size))
        for _ in range(6):
            v, log_weights, _, which = self.weigh(rng.random((count, f.size + 1)))
            weights = special.softmax(log_weights)
            for k, frame in enumerate(self._frames):
                own, power = log_weights[which == k], 1.0
                if np.isfinite(own).sum() > 10 * f.size:
                    # Where a few points hold all the weight, it is tempered until enough share it.
                    while 1 / np.square(special.softmax(power * own)).sum() < 8 * f.size:
                        power /= 1.5
                    frame.standardise(frame.locate(v[which == k]), special.softmax(power * own))
            self._shares = self._evened(np.log(np.bincount(which, weights, len(modes))))
            if 1 / np.square(weights).sum() > count / 3:
                break

    @staticmethod
    def _evened(log_masses: Array) -> Array:
        return 0.9 * special.softmax(log_masses) + 0.1 / len(log_masses)

    def weigh(self, uniforms: Array) -> tuple[Array, Array, Array, Array]:
        """Return the points that rows of uniforms give, with their log weights, errors and components."""
        which = np.searchsorted(np.cumsum(self._shares[:-1]), uniforms[:, -1])
        drawn, v = _SCALE * special.logit(uniforms[:, :-1]), np.empty((len(uniforms), self.f.size))
        for k, frame in enumerate(self._frames):
            v[which == k] = frame.place(drawn[which == k])[0]
        parts = []
        for share, frame in zip(self._shares, self._frames, strict=True):
            y = drawn if len(self._frames) == 1 else frame.locate(v)
            logistic = special.log_expit(y / _SCALE) + special.log_expit(-y / _SCALE) - np.log(_SCALE)
            parts.append(np.log(share) + logistic.sum(axis=1) - frame.place(y)[1])
        density, noise = self.f(v)
        log_weights = density - special.logsumexp(parts, axis=0)
        return (
            v,
            np.where(np.isnan(log_weights), -np.inf, log_weights),
            np.where(np.isnan(density), np.nan, noise),
            which,
        )


class QuasiMonteCarlo:
    """The integral by randomised quasi-Monte Carlo, with more points until it is accurate enough."""

    method = "quasi-Monte Carlo"

    def __init__(self, f: Integrand, modes: Sequence[Mode], rng: np.random.Generator) -> None:
        self.f, self.modes, self.proposal = f, modes, Proposal(f, modes, rng)
        power, aim = 10, _AIM if f.size > 4 else _AIM / 100
        seed, found = rng.integers(1 << _BITS), np.zeros((REPLICATES, 0, f.size + 2))
        while True:
            # From the same seed, a larger net begins with the points that have been weighed already.
            nets = sobol(power, f.size + 1, np.random.default_rng(seed)).reshape(REPLICATES, -1, f.size + 1)
            more = np.column_stack(self.proposal.weigh(np.concatenate(nets[:, found.shape[1] :]))[:3])
            found = np.concatenate([found, more.reshape(REPLICATES, -1, f.size + 2)], axis=1)
            v, log_weights, noise = (np.concatenate(found[..., k]) for k in (slice(-2), -2, -1))
            weights = special.softmax(log_weights)
            t = np.where(
                weights[:, None] > 0,
                np.arcsinh((v - modes[0].v) / np.linalg.norm(modes[0].axes, axis=1) / 9),
                0,
            )
            t = (t - weights @ t) / np.sqrt(weights @ np.square(t - weights @ t))
            total = weights.reshape(REPLICATES, -1).sum(axis=1).std(ddof=1) * REPLICATES**0.5
            self.standard_error = float(max(total, *standard_error(weights, np.column_stack([t, t**2 / 2]))))
            sound = self.standard_error <= _WORST and weights.max() <= _HEAVIEST
            left = f.work.left / (_SPARING if self.standard_error <= _NEARLY * aim else 1)
            if (
                self.standard_error <= aim
                or power >= 16
                or 4 * len(v) * max(8 * f.cost * sound, self.proposal.cost) > left
            ):
                break
            power += 2
        if not sound:
            raise DeriveError(
                f"quasi-Monte Carlo on {len(v):,} points left a standard error of {self.standard_error:.2g} "
                f"posterior sds, with {weights.max():.2%} of the weight on one point"
            )
        # A point that could not be evaluated may have had the weight of an average one.
        lost = (
            np.isnan(noise).mean() * min(1, weights[_nearest_known(v, noise)].mean() * len(v))
            if np.isnan(noise).any()
            else 0.0
        )
        rounding = float(weights @ np.nan_to_num(noise)) + lost
        v[weights == 0] = modes[0].v
        self.rule = Rule(v, weights, float(special.logsumexp(log_weights) - np.log(len(v))), rounding)
        self.error = MARGIN * self.standard_error + rounding

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return points, and the log of the probability with which each is to be kept as a draw."""
        v, log_weights, _, _ = self.proposal.weigh(rng.random((count, self.f.size + 1)))
        return v, log_weights - self._ceiling

    @cached_property
    def _ceiling(self) -> float:
        """The log weight at which the excess of those above it is within the standard error."""
        weights = np.sort(self.rule.weights)[::-1]
        excess = np.cumsum(weights) - weights * np.arange(1, len(weights) + 1)
        top = weights[np.searchsorted(excess, self.standard_error) - 1]
        return float(np.log(top * len(weights)) + self.rule.log_total)

    def rules(self) -> Iterator[Rule]:
        """Yield the only rule."""
        yield self.rule

    def curve(self, j: int) -> None:
        """No marginal has a density here: it is known through the weighted points."""


def _nearest_known(v: Array, noise: Array) -> Array:
    """Return, for some of the points that could not be evaluated, the nearest point that could."""
    known, ranks = np.flatnonzero(~np.isnan(noise)), v.argsort(axis=0).argsort(axis=0)
    scores = special.ndtri((ranks + 0.5) / len(v))
    return np.array(
        [known[np.square(scores[known] - each).sum(axis=1).argmin()] for each in scores[np.isnan(noise)][:16]]
    )
