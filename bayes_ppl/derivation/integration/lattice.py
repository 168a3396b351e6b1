"""The trapezoid rule in two to four dimensions, on the nodes of a lattice where the density matters.

For a smooth density its error falls exponentially with the number of nodes along an axis. Each lattice is
finer than the last and shifted at random, so two that agree have converged.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.integration.frame import Frame
from bayes_ppl.derivation.integration.integrand import Integrand, Rule
from bayes_ppl.derivation.integration.modes import Mode
from bayes_ppl.derivation.numerical import TOLERANCE, Curve

#: A lattice grows until the log density is down by the first; in a tail that holds variance, the second.
_DEPTH, _DEEPEST = 19.0, 50.0
#: The lattices that follow the integral's own serve functions of the variables, and grow this much deeper.
_DEEPER = 7.0
#: By dimension, the most nodes in one lattice. A density that needs more is not smooth.
_MOST_NODES = {2: 80_000, 3: 400_000, 4: 1_200_000}
#: An axis is fine enough when the weights' spectrum is below this near the highest frequency on it.
_ALIASED = 3e-3
#: The most that curvature along one axis adds to the log density within a cell, once it is resolved.
_BEND = 0.2
#: A ridge is thin where the log density falls by this much in all to the nodes on either side.
_THIN = 16.0
#: A lattice that grows by more cells than this in any direction is following a needle.
_WIDEST = 1000
#: The first lattice's step, in sds, is the first number plus the second for each dimension.
_FIRST_STEP, _PER_DIMENSION = 0.7, 0.15
#: It starts from a ball of this radius. Past the second number of sds, a node counts by its variance.
_BALL, _TAIL = 4.5, 5.0
#: On a thin ridge, a node counts for at most this much more, in logs, by being far out.
_MOST_LEVERAGE = 2.0
#: A mode is seen if a step from it stays within so many of its sds, and needs no seeing below this log share.
_SEEN, _SLIGHT = 2.5, np.log(TOLERANCE) - 3
#: The spectrum is read at this share of the highest frequency. A marginal's own axis must be so much cleaner.
_FREQUENCY, _CLEANER = 0.9, 100
#: Each step shrinks by a factor within these, by this power of what its spectrum asks; on a ridge, by more.
_SHRINK, _CAUTION, _ON_RIDGE = (0.55, 0.9), 0.7, 0.8
#: The second lattice's steps lie within these, in the sds that the first one measured.
_SECOND_STEP = (0.5, 0.9)
#: A neighbour raises the bound on a cell by at most this much, in logs.
_MOST_RISE = 20.0
#: Two rules agree within this share of the tolerance, plus so many times their rounding.
_AGREED, _ROUNDINGS = 0.7, 10
#: Their moments are compared after a squashing past this many sds, so that heavy tails have some.
_SQUASH = 3.0
#: The lattices for marginals may take twice the integral's work, and at least this much.
_LEAST_ALLOWANCE = 1e8
#: The degree of the spline through a marginal's planes.
_DEGREE = 7
#: Its multiples stay furthest from whole numbers.
_GOLDEN = (5**0.5 - 1) / 2


class NotConvergedError(Exception):
    """The lattices grew too large before two agreed."""


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys, axis=None)
    return keys[np.diff(keys, prepend=-1) != 0]


class _Patch:
    """The lattice round one mode."""

    def __init__(self, f: Integrand, mode: Mode, rng: np.random.Generator, depth: float) -> None:
        self.f, self.frame, self.rng = f, Frame(f, mode), rng
        size = f.size
        self.step, self._fresh = np.full(size, _FIRST_STEP + _PER_DIMENSION * size), True
        self._depth = depth
        self._radix = (1 << (62 // size)) ** np.arange(size)
        self._moves = np.array(
            [m for m in product((-1, 0, 1), repeat=size) if 0 < np.abs(m).sum() <= 1 + (size == 2)]
        )
        ball = np.array(list(product(range(-4, 5), repeat=size))) * self.step
        self._seeds = ball[np.linalg.norm(ball, axis=1) < _BALL]
        self._middle = self._natural(mode.v[None])[0]
        self._widths = np.abs(self._natural(mode.v + mode.axes.T / 2) - self._middle).sum(axis=0) * 2

    def _natural(self, v: Array) -> Array:
        return self.f.interval.value(self.f.to_space(v)[0])

    def _keys(self, k: Array) -> Array:
        return (k.clip(-self._radix[1] // 2, self._radix[1] // 2 - 1) + self._radix[1] // 2) @ self._radix

    def _nearest(self, y: Array) -> Array:
        return self._keys(np.nan_to_num(y / self._step - self._offset).clip(-1e9, 1e9).round().astype(int))

    def covers(self, v: Array) -> Array:
        """Say which points lie in a cell of the last lattice."""
        return self._has(self._nearest(self.frame.locate(v)))

    def _has(self, keys: Array) -> Array:
        return self._seen[np.searchsorted(self._seen[:-1], keys)] == keys

    def resolves(self, mode: Mode) -> bool:
        """Say whether the cells at a mode are small enough to see it."""
        y = self.frame.locate(mode.v[None])
        return bool(mode.distance(self.frame.place(y + np.diag(self._step))[0]).max() < _SEEN)

    def fill(self, peak: float, earlier: Sequence[_Patch], most: float) -> float:
        """Lay a new lattice, growing it from the last one's nodes; return the highest log density so far."""
        size = self.f.size
        self._step, self._offset = self.step.copy(), self.rng.random(size)
        keys, self._seen = _distinct(self._nearest(self._seeds)), np.zeros(0, dtype=int)
        parts: list[tuple[Array, ...]] = []
        while len(keys):
            if len(self._seen) + len(keys) > most or len(parts) > _WIDEST:
                raise NotConvergedError
            k = keys[:, None] // self._radix % self._radix[1] - self._radix[1] // 2
            v, log_jacobian = self.frame.place((k + self._offset) * self._step)
            density, noise = self.f(v)
            density += log_jacobian
            for patch in earlier:
                density[patch.covers(v)] = -np.inf
            peak = max(peak, np.nanmax(density, initial=-np.inf))
            far = np.log(np.square((self._natural(v) - self._middle) / self._widths).sum(axis=1) / _TAIL**2)
            grows = density + np.clip(np.nan_to_num(far), 0, _DEEPEST - _DEPTH) > peak - self._depth
            parts.append((keys, k, v, density, noise, grows, np.nan_to_num(far / 2).clip(0, _MOST_LEVERAGE)))
            self._seen = np.insert(self._seen, np.searchsorted(self._seen, keys), keys)
            keys = _distinct(keys[grows, None] + self._moves @ self._radix)
            keys = keys[~self._has(keys)]
        order = np.argsort(np.concatenate([part[0] for part in parts]))
        keys, self.k, self.v, density, self.noise, grows, far = (
            np.concatenate(each)[order] for each in zip(*parts, strict=True)
        )
        self.log_weights = density + np.log(self._step).sum()
        self.log_thin = self._on_ridges(far)
        # Round a faint mode no node may grow, and the next lattice starts where this one did.
        self._seeds = (self.k[grows] + self._offset) * self._step if grows.any() else self._seeds
        # What lies beyond the edge, or beside nodes that could not be evaluated, is of the order of those.
        beside = np.isin(keys, keys[np.isnan(density), None] + self._moves @ self._radix)
        lost = (self.log_weights + np.where(beside, 1.0, -1.0))[(beside | ~grows) & np.isfinite(density)]
        self.log_lost = special.logsumexp(lost) if len(lost) else -np.inf
        return peak

    def refine(self, *, by_plane: bool) -> None:
        """Choose the next steps: shorter along every axis, most of all where it is not resolved.

        For the marginal of the first coordinate, errors must not cancel between its planes.
        """
        if not np.isfinite(self.log_weights).any():
            return
        weights = np.nan_to_num(np.exp(self.log_weights - np.nanmax(self.log_weights)))
        waves = weights[:, None] * np.exp(1j * _FREQUENCY * np.pi * self.k) / weights.sum()
        aliased = np.abs(waves.sum(axis=0))
        if by_plane:
            planes = np.zeros((np.ptp(self.k[:, 0]) + 1, self.f.size), dtype=complex)
            np.add.at(planes, self.k[:, 0] - self.k[:, 0].min(), waves)
            aliased = np.append(_CLEANER * aliased[0], np.abs(planes[:, 1:]).sum(axis=0))
        wanted = np.maximum(np.log(aliased) / np.log(_ALIASED), 0)
        self.step = self.step * np.clip(wanted**_CAUTION, *_SHRINK)
        if not self._fresh:
            thin = self.log_thin - np.nanmax(self.log_weights) > np.log(TOLERANCE * weights.sum())
            self.step *= np.where(thin, _ON_RIDGE, 1)
        else:
            z = self.frame.z(self._seeds)
            lengths = self.step * np.diag(self.frame.spread)
            self.frame.standardise((self.k + self._offset) * self._step, weights)
            self._seeds, self._fresh = self.frame.y(z), False
            self.step = np.clip(lengths / np.diag(self.frame.spread), *_SECOND_STEP)

    def skew(self) -> None:
        """Go deeper from now on, and shift each row by an irrational share of a step.

        A function that is sharp along one axis then meets a new value of it at every node.
        """
        size, z = self.f.size, self.frame.z(self._seeds)
        shares = (np.add.outer(np.arange(size) * size, np.arange(size)) * _GOLDEN + 0.5) % 1 - 0.5
        shear = np.eye(size) + np.triu(shares, 1) * self.step[:, None] / self.step
        self.frame.spread = self.frame.spread @ shear
        self._seeds, self._depth = self.frame.y(z), self._depth + _DEEPER

    def _neighbours(self) -> Array:
        """Return the log weight on either side of each node, as (axes, 2, nodes); NaN if there is none."""
        wanted = self._seen + self._radix[:, None, None] * np.array([[-1], [1]])
        beside = np.searchsorted(self._seen[:-1], wanted)
        return np.where(self._seen[beside] == wanted, self.log_weights[beside], np.nan)

    def ceilings(self) -> Array:
        """Return a bound on the log weight anywhere in each node's cell, from its neighbours."""
        rise = (
            np.nan_to_num(self._neighbours() - self.log_weights).clip(0, _MOST_RISE).max(axis=1).sum(axis=0)
            / 2
        )
        return np.where(np.isnan(self.log_weights), -np.inf, self.log_weights + rise + _BEND * self.f.size)

    def _on_ridges(self, far: Array) -> Array:
        """Return, by axis, the log weight on ridges that are too thin to follow, such as a funnel's neck.

        Two lattices would lose the same end of one, and agree. A node counts by how far out it is.
        """
        drops = self.log_weights - self._neighbours()
        thin = (drops > 0).all(axis=1) & (drops.sum(axis=1) > _THIN) & np.isfinite(drops).all(axis=1)
        return special.logsumexp(np.where(thin, self.log_weights + far, -np.inf), axis=1)

    def within(self, nodes: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return a uniform point in the cell of each of ``nodes``, and the log weight of a node there."""
        v, log_jacobian = self.frame.place(
            (self.k[nodes] + self._offset + rng.random((len(nodes), self.f.size)) - 0.5) * self._step
        )
        return v, self.f(v)[0] + log_jacobian + np.log(self._step).sum()

    def snapshot(self) -> _Patch:
        """Return the last lattice as it is now."""
        patch = copy.copy(self)
        patch.frame = copy.copy(self.frame)
        return patch

    @property
    def next_size(self) -> float:
        """About how many nodes the next lattice will have."""
        return len(self.k) * float(np.prod(self._step / self.step))

    def marginal(self, j: int) -> tuple[Callable[[Array], Array], Array]:
        """Return the log of the integral over all coordinates but the ``j``-th, and its knots."""
        from scipy.interpolate import make_interp_spline

        top, first = np.nanmax(self.log_weights), self.k[:, j].min()
        sums = np.bincount(self.k[:, j] - first, np.nan_to_num(np.exp(self.log_weights - top)))
        knots = np.empty(len(sums))
        knots[self.k[:, j] - first] = self.v[:, j]
        # The outermost planes are mostly cut away, and a wall would make the spline ring.
        kept = np.flatnonzero(sums > sums.max() * np.exp(-_DEEPEST))
        if len(kept) < 2:
            raise NotConvergedError
        y = np.zeros((len(kept), self.f.size))
        y[:, j] = (kept + first + self._offset[j]) * self._step[j]
        logs, frame = np.log(sums[kept] / self._step[j]) + top, self.frame
        spline = make_interp_spline(y[:, j], logs, k=min(_DEGREE, len(kept) - 1))

        def log_density(v: Array) -> Array:
            at, log_slope = frame.along(j, v)
            inside = (at >= y[0, j]) & (at <= y[-1, j])
            return np.where(
                inside, np.minimum(spline(at), np.interp(at, y[:, j], logs) + 1) - log_slope, -np.inf
            )

        return log_density, knots[kept]


class Lattice:
    """The integral by lattices round each mode that an earlier one's does not cover."""

    method = "quadrature"

    def __init__(
        self, f: Integrand, modes: Sequence[Mode], rng: np.random.Generator, deeper: float = 0
    ) -> None:
        self.f, self.modes, self.rng, self.deeper = f, modes, rng, deeper
        self._patches: dict[Mode, _Patch] = {}
        self._used: list[_Patch] = []

    def _lay(self, allowance: float, *, by_plane: bool = False) -> tuple[Rule, bool]:
        """Return the next rule, and whether it sees every mode."""
        for patch in self._used:
            patch.refine(by_plane=by_plane)
        most = min(_MOST_NODES[self.f.size], allowance / self.f.cost)
        if sum(patch.next_size for patch in self._used) > most:
            raise NotConvergedError
        used, peak, resolved = list[_Patch](), -np.inf, True
        for mode in self.modes:
            if cover := next((patch for patch in used if patch.covers(mode.v[None])[0]), None):
                resolved &= cover.resolves(mode) or mode.log_mass < self.modes[0].log_mass + _SLIGHT
                continue
            patch = self._patches[mode] = self._patches.get(mode) or _Patch(
                self.f, mode, self.rng, _DEPTH + self.deeper
            )
            peak = patch.fill(peak, used, 1.5 * most)
            used.append(patch)
        self._used = used
        v, log_weights, noise = (
            np.concatenate([getattr(p, n) for p in used]) for n in ("v", "log_weights", "noise")
        )
        return Rule.of(v, log_weights, noise, special.logsumexp([patch.log_lost for patch in used])), resolved

    def _moments(self, rule: Rule) -> Array:
        """Return each variable's mean and sd. Its distance from a bound that bends would have a kink."""
        mode = self.modes[0]
        centre, *near = self.f.to_space(np.vstack([mode.v, mode.v + mode.axes.T / 100]))[0]
        t = np.arcsinh(
            (self.f.to_space(rule.v)[0] - centre) / np.linalg.norm(near - centre, axis=0) / 100 / _SQUASH
        )
        mean = rule.weights @ t
        return np.array([mean, np.sqrt(rule.weights @ np.square(t - mean))])

    def converge(self) -> Lattice:
        """Refine until two rules agree on the integral, and on each mean and sd."""
        work = self.f.work
        self.rule = self._lay(work.left / 4)[0]
        while True:
            self._earlier, self._earlier_curves = self.rule, self._curves()
            self.rule, resolved = self._lay(work.left / 2)
            old, new = self._moments(self._earlier), self._moments(self.rule)
            change = max(
                abs(self.rule.log_total - self._earlier.log_total), np.max(np.abs(new - old) / new[1])
            )
            thin = special.logsumexp([patch.log_thin for patch in self._used]) - self.rule.log_total
            change = max(change, np.exp(thin) / 2)
            noise, error = _ROUNDINGS * self.rule.rounding, float(change) + self.rule.rounding
            if resolved and (
                change <= noise or (change <= _AGREED * TOLERANCE + noise and error <= TOLERANCE)
            ):
                self.error = error
                self._allowance = max(2 * work.done, _LEAST_ALLOWANCE)
                self._final_curves, self._final = self._curves(), [patch.snapshot() for patch in self._used]
                return self

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return points, and the log of the probability with which each is to be kept as a draw."""
        ceilings = [patch.ceilings() for patch in self._final]
        every, starts = np.concatenate(ceilings), np.cumsum([0, *map(len, ceilings)])
        chosen = rng.choice(len(every), count, p=special.softmax(every))
        v, logs = np.empty((count, self.f.size)), -every[chosen]
        for k, patch in enumerate(self._final):
            own = (chosen >= starts[k]) & (chosen < starts[k + 1])
            v[own], found = patch.within(chosen[own] - starts[k], rng)
            logs[own] += found
        return v, logs

    def rules(self) -> Iterator[Rule]:
        """Yield the last two rules, and then finer ones while they can be afforded."""
        yield from (self._earlier, self.rule)
        for patch in self._used:
            patch.skew()
        try:
            while True:
                yield self._lay(self._allowance)[0]
        except NotConvergedError:
            return

    def _curves(self) -> dict[int, Callable[[], Curve]]:
        """Return a way to the marginal of each coordinate that lies along an axis of the last lattices."""
        patches, f = [patch.snapshot() for patch in self._used], self.f

        def curve(j: int) -> Curve:
            parts = [patch.marginal(j) for patch in patches]
            total = special.logsumexp(
                np.concatenate([p.log_weights[~np.isnan(p.log_weights)] for p in patches])
            )
            return Curve(
                lambda v: special.logsumexp([part[0](v) for part in parts], axis=0) - total,
                np.unique(np.concatenate([np.append(part[1][::3], part[1][-1]) for part in parts])),
                self.modes[0].v[j],
                float(np.linalg.norm(self.modes[0].axes[j])),
                f.range_of(j, np.zeros(j)),
            )

        free = [j for j in range(f.size) if not (j and f.faces[:, j].any())]
        return {j: lambda j=j: curve(j) for j in free if all(p.frame.is_aligned(j) for p in patches)}  # type: ignore[misc]

    def curve(self, j: int) -> Curve | None:
        """Return a coordinate's marginal: from these lattices if that is accurate, or else from its own."""
        best = None
        if j in self._earlier_curves and j in self._final_curves:
            with suppress(NotConvergedError):
                best = self._final_curves[j]().checked_against(self._earlier_curves[j](), self.error)
            if best and best.error <= TOLERANCE + self.error:
                return best
        f, turn = self.f.starting_with(j)
        own = Lattice(f, [_turned(mode, self.f, f, turn) for mode in self.modes], self.rng)
        last = None
        try:
            while True:
                rule = own._lay(self._allowance, by_plane=True)[0]
                found = own._curves()[0]()
                if last:
                    found = found.checked_against(
                        last, self.error + abs(rule.log_total - self.rule.log_total)
                    )
                    best = found if best is None or found.error < best.error else best
                    if found.error <= TOLERANCE + 2 * self.error:
                        break
                last = found
        except NotConvergedError:
            pass
        return best


def _turned(mode: Mode, old: Integrand, new: Integrand, turn: Array) -> Mode:
    """Return a mode in the coordinates of ``new``."""
    v = new.from_space(old.to_space(np.vstack([mode.v, mode.v + mode.axes.T / 100]))[0][:, turn])
    return Mode(v[0], float(new(v[:1])[0][0]), (v[1:] - v[0]).T * 100)
