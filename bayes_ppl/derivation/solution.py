"""A plan of elimination, with the integral of what it leaves."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks.block import Block, Collapsed
from bayes_ppl.derivation.blocks.finite import value_range
from bayes_ppl.derivation.blocks.recognise import eliminate, levels
from bayes_ppl.derivation.errors import DeriveError, ImproperError, TooMuchWorkError
from bayes_ppl.derivation.integration.frame import MOST_DIMENSIONS
from bayes_ppl.derivation.integration.importance import Proposal, QuasiMonteCarlo
from bayes_ppl.derivation.integration.integrand import Integrand, Rule, find_faces
from bayes_ppl.derivation.integration.lattice import Lattice, NotConvergedError
from bayes_ppl.derivation.integration.line import Line
from bayes_ppl.derivation.integration.modes import Mode, find_modes, scan_points
from bayes_ppl.derivation.integration.separate import MOST_TERMS, POINTS_PER_LINE, Product, Sum, adds_up
from bayes_ppl.derivation.integration.tails import extend_tails
from bayes_ppl.derivation.space import BLOCK, ModelTarget, Target
from bayes_ppl.derivation.support import find_bounds, find_start, nearby

#: The most dimensions that are integrated numerically.
MOST_SAMPLED = 10
#: Rounding above the first is refused. Below the second times the model's own, no other plan is tried.
_WORST_ROUNDING, _USUAL_ROUNDING = 1e-3, 300
#: Points are completed so many at a time, few enough that each level still remembers its fits at them.
_CHUNK = 4096
_PLANS, _PRIOR_DRAWS = 4, 64


class _Nothing:
    """No coordinate is left."""

    method = "closed form"

    def __init__(self, f: Integrand) -> None:
        density, noise = f(np.zeros((1, 0)))
        if not np.isfinite(density[0]):
            raise DeriveError("the density could not be evaluated once everything had been integrated out")
        self.rule = Rule.of(np.zeros((1, 0)), density, noise)
        self.error = self.rule.rounding

    def rules(self) -> Iterator[Rule]:
        yield self.rule

    def ppf(self, q: Array) -> Array:
        return q


#: Each has a ``method``, a ``rule`` with its ``error``, and ever finer ``rules()``.
type Integral = _Nothing | Sum | Line | Product | Lattice | QuasiMonteCarlo


class Problem:
    """A model's density, with its bounds found and a few generic states at which it is positive."""

    def __init__(self, model: ModelTarget, rng: np.random.Generator) -> None:
        self.model, self.rng, self.space = model, rng, model.space
        self.start, self.moving = find_bounds(model, find_start(model, rng), rng)
        self.states = nearby(model, self.start, 4, rng, 0.5)

    @cached_property
    def prior(self) -> Array:
        """Draws from the prior, where there is one."""
        count = int(np.clip(1e6 / self.space.size, 2, _PRIOR_DRAWS))
        drawn = self.space.density.draw_prior(count, self.rng)
        return np.zeros((0, self.space.size)) if drawn is None else self.space.free(drawn)

    def solve(self, keep: Array | None = None) -> Solution:
        """Plan, integrate, and confirm the plan where the posterior is.

        Where it fails, plan again at those states; if that does not help, without the closed form in doubt.
        """
        kept, states = np.zeros(0, dtype=int) if keep is None else keep, self.states
        best: Solution | None = None
        refusal: DeriveError | None = None
        for attempt in range(_PLANS):
            target: Target = self.model
            try:
                target = eliminate(self.model, states, self.rng, kept)
                if best and len(target.left) > max(MOST_DIMENSIONS, best.f.size):
                    break
                solution = Solution(self, target, states)
            except ImproperError:
                # With a closed form given up, the neck of a funnel has no finite height, and seems improper.
                if best or refusal:
                    break
                raise
            except DeriveError as error:
                refusal = refusal or type(error)(_refusal(target, str(error)))
                doubted = next(
                    (index for level in levels(target)[::-1] if len(index := _continuous(level))), None
                )
                if (
                    best
                    or doubted is None
                    or isinstance(error, TooMuchWorkError)
                    or len(target.left) + len(doubted) > MOST_SAMPLED
                ):
                    break
                kept = np.union1d(kept, doubted)
                continue
            failed, level = solution.failures()
            if level is None:
                improved = best is None or solution.error < best.error
                best = solution if improved else best
                if not improved or not len(failed := solution.troubled()):
                    break
            else:
                reason = "a conditional that seemed to be of a known family is not so everywhere"
                refusal = refusal or DeriveError(_refusal(target, reason))
                kept = np.union1d(kept, _continuous(level)) if attempt else kept
            states = np.concatenate([solution.typical(2), failed[:3], states[:1]])
        if best is None:
            raise refusal or AssertionError
        if (rounding := best.integral.rule.rounding) > _WORST_ROUNDING:
            reason = f"rounding, or mass that floating point cannot reach, leaves an error of {rounding:.2g}"
            raise DeriveError(_refusal(best.target, reason))
        return best


def _continuous(level: Collapsed) -> Array:
    return level.index[~level.space.discrete[level.index]]


def closed_steps(target: Target) -> list[str]:
    """Return each closed form, as in "mu | tau ~ Normal", the first removed first."""
    space, steps = target.space, []
    for level in levels(target):
        given = space.describe(np.concatenate([level.left, np.flatnonzero(space.held)]))
        for block in level.blocks:
            family = block.family(np.arange(len(block.index)))
            steps.append(f"{space.describe(block.index)}{f' | {given}' if given else ''} ~ {family}")
    return steps


def _refusal(target: Target, reason: str) -> str:
    found = "; ".join(closed_steps(target))
    count = f"{len(target.left):,} unknown{'' if len(target.left) == 1 else 's'}"
    return (
        f"derive cannot solve this model: {reason}. "
        + (f"Found in closed form: {found}. " if found else "No conditional of a known family was found. ")
        + (f"Left: {target.space.describe(target.left)} ({count})." if len(target.left) else "")
    ).strip()


class Solution:
    """The posterior as the density of what is left, times each level's conditionals."""

    def __init__(self, problem: Problem, target: Target, states: Array) -> None:
        self.problem, self.target, self.levels = problem, target, levels(target)
        self.space, self.rng, left = target.space, problem.rng, target.left
        self.modes: list[Mode] = []
        plain = self.space.discrete[left].any() or len(left) > MOST_SAMPLED
        faces = find_faces(problem.model, states[0], left, [] if plain else problem.moving, self.rng)
        self.f = Integrand(target, states[0], left, faces)
        self.integral = self._integrate(np.vstack([problem.start, states]))
        self.error = self.integral.error

    def _search(self, f: Integrand, states: Array) -> tuple[list[Mode], Array]:
        """Return the modes, and for a line the places at which a narrow one could be."""
        starts, prior = (f.from_space(u[:, f.order]) for u in (states, self.problem.prior))
        prior = prior[np.isfinite(prior).all(axis=1)]
        f.work.stage = f"searching for modes in {self.space.describe(f.order)}"
        modes = find_modes(f, starts, prior, self.rng)
        extend_tails(f, modes[0].v, self.levels)
        f.work.stage = f"integrating over {self.space.describe(f.order)}"
        scan = scan_points(f, modes[0], 0, prior) if f.size == 1 else np.empty(0)
        return modes, np.append(scan, starts[np.isfinite(starts)])

    def _integrate(self, states: Array) -> Integral:
        f = self.f
        if not f.size:
            return _Nothing(f)
        if self.space.discrete[f.order].any():
            if f.size > 1 or (ends := value_range(f.target, states, f.order[0], MOST_TERMS)) is None:
                raise DeriveError("its discrete variables have too many combinations to sum over")
            return Sum(f, *ends)
        affordable = f.size * POINTS_PER_LINE * f.cost < f.work.left
        if (
            f.size > MOST_DIMENSIONS
            and affordable
            and not self.problem.moving
            and adds_up(f, states[2:, f.order])
        ):
            each = (Integrand(f.target, f.u, np.array([j]), np.zeros((0, 2))) for j in f.order)
            return Product(f, [Line(one, *self._search(one, states)) for one in each], self.rng)
        if f.size > MOST_SAMPLED:
            raise DeriveError(f"at most {MOST_SAMPLED} unknowns can be integrated numerically")
        # Refuse at once what could only be refused after long work.
        f.work.require(f.target.cost * min(12**f.size * 10, 40_000))
        self.modes, checks = self._search(f, states)
        if f.size == 1:
            return Line(f, self.modes, checks)
        if f.size <= MOST_DIMENSIONS:
            try:
                return Lattice(f, self.modes, self.rng).converge()
            except (NotConvergedError, TooMuchWorkError):
                pass
        return QuasiMonteCarlo(f, self.modes, self.rng)

    @property
    def blocks(self) -> list[Block]:
        """Every block, the first removed first."""
        return [block for level in self.levels for block in level.blocks]

    def depth_of(self, block: Block) -> int:
        """Return the position of a block's level."""
        return next(i for i, level in enumerate(self.levels) if block in level.blocks)

    def parameters_of(self, block: Block, u: Array) -> Array:
        """Return a block's parameters at each row of ``u``."""
        level = self.levels[self.depth_of(block)]
        return level.solve(u)[2][level.blocks.index(block)]

    def chunks(self, count: int, copies: int = 1) -> Iterator[slice]:
        """Split so many rows into runs whose parameters, and ``copies`` of each point, fit in memory."""
        width = copies * self.space.size + sum(block.reference.size for block in self.blocks)
        step = int(np.clip(2 * BLOCK // width, 1, _CHUNK))
        return (slice(first, first + step) for first in range(0, count, step))

    def complete(self, v: Array, scores: Array) -> Array:
        """Return whole points: ``v``, and each block at its Normal ``scores``, from the last level on."""
        u, used = self.f.points(v), 0
        for level in reversed(self.levels):
            for block, params in zip(level.blocks, level.solve(u)[2], strict=True):
                u[:, block.index] = block.quantile(params, scores[:, None, used : used + block.scores])[:, 0]
                used += block.scores
        return u

    @property
    def scores(self) -> int:
        """How many Normal scores complete one point."""
        return sum(block.scores for block in self.blocks)

    def typical(self, count: int, width: float = 1.0) -> Array:
        """Return points on the nodes, about as the posterior gives them; ``width`` spreads the blocks."""
        rule = self.integral.rule
        return self._filled(rule.v[self.rng.choice(len(rule.v), count, p=rule.weights)], width)

    def _filled(self, v: Array, width: float = 1.0) -> Array:
        """Complete ``v`` with points that floating point can hold."""
        u = self.f.points(v)
        for level in reversed(self.levels):
            for block, params in zip(level.blocks, level.solve(u)[2], strict=True):
                u[:, block.index] = block.scatter(
                    params, width * self.rng.standard_normal((len(u), 1, block.scores))
                )[:, 0]
        return u

    def failures(self) -> tuple[Array, Collapsed | None]:
        """Return the first level whose closed forms fail in the posterior's bulk or tails, and where."""
        rule = self.integral.rule
        ends = np.quantile(rule.v, [1e-3, 1 - 1e-3], axis=0, weights=rule.weights, method="inverted_cdf")
        tails = [
            np.argmax(rule.weights * (rule.v[:, j] == end[j])) for end in ends for j in range(self.f.size)
        ]
        states = np.vstack([self.typical(3), self._filled(rule.v[tails])] if tails else [self.typical(3)])
        for level in self.levels:
            if not (holds := level.holds(states, self.rng, thorough=True)).all():
                return states[~holds], level
            count, each = level.surveyed
            if each > 20 and len(found := level.counterexamples(self.typical(count, 1.5), self.rng)):
                return found, level
        return self._cut_off(states)

    def _cut_off(self, states: Array) -> tuple[Array, Collapsed | None]:
        """Return points that the model allows but a level rules out, by a wall at its blocks' centres."""
        f, model = self.f, self.problem.model
        if not (self.modes and self.levels and self.problem.moving):
            return states[:0], None
        rule, count = self.integral.rule, f.affordable(3e7, 32, 512)
        v = rule.v[self.rng.choice(len(rule.v), (3, count), p=rule.weights)]
        points = self.typical(count, 1.5)
        points[:, f.order] = f.to_space(v[0] + v[1] - v[2])[0]
        points = points[model(points)[0] > model(states)[0].min() - 30]
        for level in self.levels if len(points) else []:
            if (lost := level(points)[0] == -np.inf).any():
                return points[lost], level
        return states[:0], None

    def troubled(self) -> Array:
        """Return the states that add most to an error which the model's own rounding does not explain."""
        rule = self.integral.rule
        if (
            not self.levels
            or rule.rounding <= 3e-7 + _USUAL_ROUNDING * self.problem.model(self.typical(1))[1][0]
        ):
            return np.zeros((0, self.space.size))
        some = np.unique(self.rng.choice(len(rule.v), 200, p=special.softmax(np.log(rule.weights) / 4)))
        return self._filled(rule.v[some[np.argsort(-self.f(rule.v[some])[1] * rule.weights[some])[:3]]])

    @cached_property
    def _proposal(self) -> Proposal:
        if isinstance(self.integral, QuasiMonteCarlo):
            return self.integral.proposal
        return Proposal(self.f, self.modes, np.random.default_rng(0))

    def _by_rejection(
        self, integral: Lattice | QuasiMonteCarlo, size: int, rng: np.random.Generator
    ) -> Array:
        v, tried = np.zeros((0, self.f.size)), 0
        while len(v) < size:
            count = int(np.clip(1.1 * (size - len(v)) * (tried + 2) / (len(v) + 1), 32, 200_000))
            more, log_chances = integral.propose(count, rng)
            v, tried = np.vstack([v, more[log_chances > -rng.standard_exponential(count)]]), tried + count
        return v[:size]

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent points."""
        if isinstance(self.integral, Lattice | QuasiMonteCarlo):
            v = self._by_rejection(self.integral, size, rng)
        else:
            v = self.integral.ppf(rng.random((size, self.f.size)))
        parts = [
            self.complete(v[rows], rng.standard_normal((len(v[rows]), self.scores)))
            for rows in self.chunks(size)
        ]
        return np.concatenate(parts)

    def at_scores(self, z: Array, choices: Array) -> tuple[Array, Array]:
        """Return log weights and whole points, from Normal scores and uniforms that choose among modes."""
        size = self.f.size
        v, logs = special.ndtr(z[:, :size]), np.zeros(len(z))
        if not isinstance(self.integral, Lattice | QuasiMonteCarlo):
            v = self.integral.ppf(v)
        else:
            v, logs = self._proposal.weigh(np.column_stack([v, choices]))[:2]
            v[logs == -np.inf] = self.modes[0].v
        return logs, self.complete(v, z[:, size:])
