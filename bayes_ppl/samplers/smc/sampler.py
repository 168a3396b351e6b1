"""Sequential Monte Carlo for any PyMC model with a proper prior, discrete variables included.

Particles start from the prior, and the likelihood is raised to a power that climbs from 0 to 1 (Del Moral,
Doucet and Jasra, 2006). At each power they are resampled, then moved by Metropolis steps until they have
forgotten where they were. So modes are found without having to be reached from one another. Nothing has
units: powers are found on a log scale, and proposals are built from the particles.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pymc as pm

from bayes_ppl.backends.pymc.cache import compiled
from bayes_ppl.backends.pymc.unconstrained import Target
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.progress import progress
from bayes_ppl.core.protocols import Run, SamplerError
from bayes_ppl.samplers.smc.proposals import Clusters, exchanged, jumps

FEWEST_PARTICLES = 1000
MOST_COORDINATES = 500
_MOST_STAGES = 1000
#: Moves go on until no coordinate is more correlated than this with its value before them.
_FORGOTTEN = 0.3
#: Rounds of moves at power 1. Together they leave a correlation of under 1%.
_FINAL_ROUNDS = 2


def sample(model: pm.Model, *, draws: int, chains: int, seed: int) -> Run:
    """Return ``draws`` draws from each of ``chains`` independent runs.

    Particles with a common ancestor stay next to each other. So if the moves fail to part them, the
    autocorrelation shows it, and ArviZ's effective sample size and R-hat keep their meaning.
    """
    target = compiled(model, Target)
    if len(target.discrete) > MOST_COORDINATES:
        raise SamplerError(
            f"SMC takes at most {MOST_COORDINATES} unknowns; this model has {len(target.discrete):,}. "
            "Sum the discrete variables out, or check fewer data."
        )
    size = max(draws, FEWEST_PARTICLES)
    kept = np.arange(draws) * size // draws
    points, densities = [], []
    with progress("SMC runs", chains) as advance, np.errstate(all="ignore"):
        for rng in np.random.default_rng(seed).spawn(chains):
            particles = _Particles(target, size, rng)
            particles.anneal()
            points.append(particles.points[:, kept])
            densities.append((particles.prior + particles.likelihood)[kept])
            advance(1)
    values = target.variables(np.concatenate(points, axis=1))
    shaped = {name: array.reshape(chains, draws, *array.shape[1:]) for name, array in values.items()}
    return Run(shaped, {"lp": np.array(densities)})


class _Particles:
    """One run. ``points`` has a column for each particle."""

    def __init__(self, target: Target, size: int, rng: np.random.Generator) -> None:
        self.target, self.size, self.rng, self.power = target, size, rng, 0.0
        self.points = target.draw_prior(size, rng)
        self.prior, self.likelihood = target(self.points)
        # Where the data rule out most of the prior, draw again until enough particles are possible.
        for _ in range(200):
            lost = np.flatnonzero(np.isneginf(self.prior))
            if len(lost) <= size // 2:
                break
            more = target.draw_prior(size, rng)
            prior, likelihood = target(more)
            found = np.flatnonzero(np.isfinite(prior))[: len(lost)]
            lost = lost[: len(found)]
            self.points[:, lost], self.prior[lost], self.likelihood[lost] = (
                more[:, found],
                prior[found],
                likelihood[found],
            )
        possible = np.isfinite(self.prior)
        if possible.sum() < 20:
            raise SamplerError(
                f"SMC starts from the prior, and only {possible.sum()} of {200 * size:,} draws from it could "
                "have given the data; check the data and the prior."
            )
        self.earlier = self.points[:, possible]

    def anneal(self) -> None:
        """Carry the particles from the prior to the posterior."""
        rounds = 9 + len(self.points)
        for _ in range(_MOST_STAGES):
            step = _next_step(self.likelihood, 1 - self.power)
            self._resample(step)
            self.power = 1.0 if step == 1 - self.power else self.power + step
            if self.power == 1:
                for _ in range(_FINAL_ROUNDS):
                    self._move(rounds)
                self._move(7 * rounds, final=True)
                return
            self._move(rounds)
            self.earlier = np.concatenate([self.earlier, self.points[:, ::4]], axis=1)
        raise SamplerError(
            f"SMC did not reach the posterior in {_MOST_STAGES} stages; the data lie too far from the prior."
        )

    def _resample(self, step: float) -> None:
        chosen = _evenly(np.exp(step * (self.likelihood - self.likelihood.max())), self.size, self.rng)
        self.points = self.points.take(chosen, axis=1)
        self.prior, self.likelihood = self.prior[chosen], self.likelihood[chosen]

    def _move(self, most: int, *, final: bool = False) -> None:
        """Alternate the kinds of step, all fixed from the start, until the particles have mixed.

        The last stage runs until 98% of particles accept an independence proposal, then as long again.
        """
        self._jitter()
        start, clusters = self.points.copy(), Clusters(self.points, self.rng)
        if self.power == 1:
            # Fit again, with more weight where the first fit is thin and particles would stick.
            excess = self.prior + self.likelihood - clusters.log_density(start)
            weights = np.exp(np.clip(excess - np.median(excess), 0, 2))
            clusters = Clusters(start.take(_evenly(weights, 2 * self.size, self.rng), axis=1), self.rng)
        memory, hopping, waiting, mixed = self._memory(), True, np.ones(self.size, dtype=bool), False
        done = 0
        while (done := done + 1) <= most:
            if hopping:
                proposed = clusters.draw(self.size, self.rng)
                correction = clusters.log_density(self.points) - clusters.log_density(proposed)
                hopped = self._step(proposed, correction)
                hopping, waiting = bool(hopped.mean() > 0.01), waiting & ~hopped
            self._step(self.points + jumps(start, self.earlier, self.rng), 0.0)
            if self.target.vectors and done % 2:
                self._step(exchanged(self.points, self.target.vectors, self.rng), 0.0)
            self._jitter()
            if not final and memory() < _FORGOTTEN:
                return
            if final and not mixed and memory() < _FORGOTTEN / 2 and not (hopping and waiting.mean() > 0.02):
                mixed, most = True, min(most, 2 * done)

    def _jitter(self) -> None:
        """Draw afresh the fractional parts of discrete coordinates, on which the density does not depend."""
        whole = np.floor(self.points[self.target.discrete])
        self.points[self.target.discrete] = np.minimum(
            whole + self.rng.random(whole.shape), np.nextafter(whole + 1, whole)
        )

    def _step(self, proposed: Array, log_correction: Array | float) -> Array:
        """Accept or reject a proposal for each particle; return which were accepted."""
        prior, likelihood = self.target(proposed)
        gain = prior - self.prior + self.power * (likelihood - self.likelihood) + log_correction
        accept = gain > -self.rng.standard_exponential(self.size)
        for old, new in ((self.points, proposed), (self.prior, prior), (self.likelihood, likelihood)):
            np.copyto(old, new, where=accept)
        return accept

    def _memory(self) -> Callable[[], float]:
        """Return a function that gives the largest correlation of any coordinate with its value now."""

        def features() -> Array:
            values = np.where(self.target.discrete[:, None], np.floor(self.points), self.points)
            values = np.vstack([values, self.likelihood])
            values -= values.mean(axis=1, keepdims=True)
            return np.nan_to_num(values / np.sqrt(np.vecdot(values, values))[:, None], posinf=0, neginf=0)

        before = features()
        return lambda: float(np.vecdot(before, features()).max())


def _evenly(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Resample systematically: return ``size`` indices in order, each about as often as its weight."""
    cumulative = weights.cumsum()
    return np.searchsorted(cumulative, (np.arange(size) + 1 - rng.random()) / size * cumulative[-1])


def _next_step(likelihood: Array, remaining: float) -> float:
    """Return the rise in power, at most ``remaining``, that halves the effective number of particles."""
    below = likelihood[np.isfinite(likelihood)] - likelihood.max()

    def enough(step: float) -> bool:
        weights = np.exp(np.maximum(step * below, -100))
        return bool(weights.sum() ** 2 >= len(below) / 2 * (weights @ weights))

    if enough(remaining):
        return remaining
    low, high = -np.log(-below.min()) - 1, np.log(remaining)
    while high - low > 0.05:
        middle = (low + high) / 2
        low, high = (middle, high) if enough(np.exp(middle)) else (low, middle)
    return float(np.exp(low))
