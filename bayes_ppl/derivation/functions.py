"""The marginal of a function of the variables, such as a Deterministic, by the best route that it allows."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation import numerical
from bayes_ppl.derivation.blocks.finite import Finite
from bayes_ppl.derivation.blocks.normal import NormalBlock
from bayes_ppl.derivation.breaks import Breaks
from bayes_ppl.derivation.conditionals import EntangledError, nodes
from bayes_ppl.derivation.integration.integrand import Rule
from bayes_ppl.derivation.mapped import Mapped
from bayes_ppl.derivation.marginals import Function, Marginal, Marginals, deferred, side_by_side
from bayes_ppl.derivation.moments import moments
from bayes_ppl.derivation.solution import Solution
from bayes_ppl.derivation.space import BLOCK
from bayes_ppl.derivation.support import FEW, pieces

#: What a function depends on is found at so many points, and what it does not is confirmed at so many.
_POINTS, _MANY_POINTS = 64, 8192
#: Past this many slopes of a linear function, its mean is found without its variance.
_LARGE = 20_000


def of_function(marginals: Marginals, function: Function) -> Marginal:
    """Return the marginal of ``function``, which takes whole points."""
    solution, space = marginals.solution, marginals.space
    u = solution.typical(_POINTS)
    others = np.roll(u, 1, axis=0)
    # A function may turn on a rare event, so half of the points are far out.
    wide = solution.rng.standard_normal(u.shape) * 4 * u.std(axis=0)
    others[::2] = np.where(
        space.discrete, np.where(u < space.upper, u + 1, u - 1).clip(space.lower), u + wide
    )[::2]
    others = np.where(space.held, u, others)
    values = function(u)

    def changed(index: Array) -> Array:
        moved = u.copy()
        moved[:, index] = others[:, index]
        return _differ(function(moved), values).any(axis=0)

    used, unused = list[Array](), list[Array]()
    for piece in pieces(space, solution.problem.model.left):
        (used if changed(piece).any() else unused).append(piece)
    if unused and len((rare := _rare_changes(solution, function, u, np.concatenate(unused)))[0]):
        u, others = np.vstack([u, rare[0]]), np.vstack([others, rare[1]])
        values = function(u)
        used += [piece for piece in unused if changed(piece).any()]
    inputs = np.sort(np.concatenate([np.zeros(0, dtype=int), *used]))
    shape = values.shape[1:]
    if not len(inputs) and values.dtype.kind != "f":
        return marginals.by_sampling(function)
    if space.discrete[inputs].all():
        return _general(marginals, function, inputs, shape)
    if values.dtype.kind != "f":
        return marginals.by_sampling(function)
    breaks, sources = (
        Breaks(solution, function, u[:_POINTS], values[:_POINTS]),
        _sources(changed, inputs, shape),
    )
    general = cache(
        lambda: (
            marginals.by_sampling(function) if breaks.rough else _general(marginals, function, inputs, shape)
        )
    )
    mapped = cache(lambda: None if sources is None else _monotone(marginals, function, u[0], sources))
    # What was left to quadrature has its moments from the nodes, so its marginal can wait.
    on_nodes = sources is not None and marginals.unbounded and np.isin(sources, solution.f.order).all()

    @cache
    def best() -> Marginal:
        if found := mapped():
            return found[0]
        return (None if breaks.rough else _normal(marginals, function, u, others, inputs)) or general()

    if not (on_nodes or mapped() or breaks.has_poles):
        return best()

    def find_moments() -> tuple:
        poor = on_nodes or ((found := mapped()) and (breaks.rough or not found[1]()))
        law = (general() if poor else best())[0]
        return law.mean(), law.var()

    return deferred(lambda: breaks.corrected(find_moments), shape, lambda: (best()[0], best()[1]()))


def _differ(first: Array, second: Array) -> Array:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


def _rare_changes(solution: Solution, function: Function, u: Array, index: Array) -> tuple[Array, Array]:
    """Return pairs of points, out of many near ``u``, at which ``function`` does depend on ``index``."""
    space, rng = solution.space, np.random.default_rng(0)
    count = int(np.clip(BLOCK / solution.f.work.point, _POINTS, _MANY_POINTS))
    pool = rng.choice(u, count) + rng.standard_normal((count, space.size)) * u.std(axis=0) * ~space.discrete
    for block in solution.blocks:
        if isinstance(block, Finite):
            pool[::2, block.index] = block.low + rng.integers(block.counts, size=pool[::2, block.index].shape)
    pool = np.where(space.held, u[0], pool)
    moved = pool.copy()
    moved[:, index] = np.roll(pool[:, index], 1, axis=0)
    rows = np.flatnonzero(_differ(function(pool), function(moved)).reshape(count, -1).any(axis=1))[:_POINTS]
    return pool[rows], moved[rows]


def _sources(changed: Function, inputs: Array, shape: tuple[int, ...]) -> Array | None:
    """Return the one coordinate that each element depends on, if each has one."""
    position, alone = np.zeros(shape, dtype=int), changed(inputs)
    for bit in range((len(inputs) - 1).bit_length()):
        half = (np.arange(len(inputs)) >> bit) & 1 == 1
        within = changed(inputs[half])
        position, alone = position + (within << bit), alone & (within != changed(inputs[~half]))
    return inputs[position] if np.all(alone) else None


def _element(function: Function, at: tuple[int, ...], u: Array) -> Array:
    return np.moveaxis(function(u), 0, -1)[at]


def _monotone(
    marginals: Marginals, function: Function, u: Array, sources: Array
) -> tuple[Marginal, Callable[[], bool]] | None:
    """Carry each coordinate's marginal through the function. Also say if that gives accurate moments."""
    space, sources = marginals.space, np.asarray(sources)
    if space.discrete[sources].any():
        return None
    if len(np.unique(sources)) < sources.size:
        if sources.size > FEW:
            return None
        each = {}
        for at in np.ndindex(sources.shape):
            if (one := _monotone(marginals, partial(_element, function, at), u, sources[at])) is None:
                return None
            each[at] = one
        whole = side_by_side(sources.shape, {at: one[0] for at, one in each.items()})
        return whole, lambda: all(one[1]() for one in each.values())
    if (
        space.tied[sources].any()
        and (block := marginals.block_of(sources))
        and not isinstance(block, NormalBlock)
    ):
        return None
    law, error = marginals.coordinates(sources)

    def carried(x: Array) -> Array:
        rows = np.reshape(x, (-1, *sources.shape))
        points = np.tile(u, (len(rows), 1))
        points[:, sources] = space.interval[sources].free(rows)
        return function(points).reshape(np.shape(x))

    mapped = Mapped(law.marginal(), carried)
    if not mapped.is_monotone():
        return None
    # What was left to quadrature has its moments from the nodes, with no need of its marginal.
    on_nodes = marginals.unbounded and np.isin(sources, marginals.solution.f.order).any()
    return (mapped, error), lambda: not on_nodes and mapped.is_resolved(numerical.TOLERANCE)


def _normal(
    marginals: Marginals, function: Function, u: Array, others: Array, inputs: Array
) -> Marginal | None:
    """Return a mixture of Normals, if the function is affine in a Normal block given the rest."""
    solution = marginals.solution
    level = next((level for level in solution.levels if np.isin(inputs, level.index).any()), None)
    block = marginals.block_of(np.intersect1d(inputs, level.index)) if level else None
    if not isinstance(block, NormalBlock):
        return None
    line = np.repeat(u[None], 4, axis=0)
    line[..., block.index] += np.array([-2.0, -0.5, 1, 2.5])[:, None, None] * (others - u)[:, block.index]
    along = function(line.reshape(-1, u.shape[1])).reshape(4, len(u), -1)
    if not (
        np.abs(np.diff(along, 2, axis=0)) <= 1e-9 * np.ptp(along, axis=0) + 1e-13 * np.abs(along).max(axis=0)
    ).all():
        return None
    # A discrete input may switch the dependence off, as in a spike and slab. Its law then has an atom.
    moves = np.ptp(along, axis=0)[::2] > 0
    if not (moves.any(axis=0) if solution.space.discrete[inputs].any() else moves).all():
        return None
    size = len(block.index)

    def summary(params: Array, points: Array) -> Array:
        parts = []
        for rows in np.array_split(
            np.arange(len(points)), min(len(points), 1 + len(points) * size * points.shape[1] // BLOCK)
        ):
            moved = np.repeat(points[rows, None], 1 + size, axis=1)
            moved[..., block.index] = block.quantile(params[rows], np.eye(1 + size, size, -1)[None])
            found = function(moved.reshape(-1, points.shape[1])).reshape(len(rows), 1 + size, -1)
            sd = np.linalg.norm(found[:, 1:] - found[:, :1], axis=1)
            parts.append(np.stack([found[:, 0], np.maximum(sd, np.spacing(np.abs(found[:, 0])))], axis=-1))
        return np.concatenate(parts)

    shape = function(u[:1]).shape[1:]
    if (
        moves.all()
        and size * along.shape[2] > _LARGE
        and level is solution.levels[-1]
        and marginals.unbounded
    ):
        whole = cache(lambda: marginals.normal_function(block, summary, shape))
        law = numerical.Deferred(
            lambda: (whole()[0].mean(), whole()[0].var()),
            shape,
            lambda: (whole()[0], whole()[1]()),
            cache(lambda: _on_nodes(marginals, function, len(solution.levels) - 1).mean()),
        )
        return law, lambda: law.found[1]
    try:
        normal, error = marginals.normal_function(block, summary, shape)
    except EntangledError as entangled:
        other = marginals.keeping(entangled.index)
        return _normal(other, function, u, others, inputs) if other else None
    if moves.all():
        return normal, error
    return deferred(lambda: (normal.mean(), normal.var()), shape, partial(marginals.sampled, function))


def _at_nodes(solution: Solution, function: Function, depth: int, rule: Rule) -> tuple[Array, Array]:
    parts = [(weights, function(u)) for weights, u, _ in nodes(solution, rule, depth)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _of_points(marginals: Marginals, weights: Array, points: Array) -> numerical.Weighted:
    return numerical.Weighted(lambda: moments(weights, points, beyond=marginals.beyond), weights, points)


def _on_nodes(marginals: Marginals, function: Function, depth: int) -> numerical.Weighted:
    solution = marginals.solution
    return _of_points(marginals, *_at_nodes(solution, function, depth, solution.integral.rule))


def _general(marginals: Marginals, function: Function, inputs: Array, shape: tuple[int, ...]) -> Marginal:
    """Take moments by quadrature if the inputs are few, and probabilities by quasi-Monte Carlo."""
    solution, space = marginals.solution, marginals.space
    continuous = inputs[~space.discrete[inputs]]
    depth = next(
        (i for i, level in enumerate(solution.levels) if np.isin(inputs, level.index).any()),
        len(solution.levels),
    )
    closed = [
        block.index for level in solution.levels[depth:] for block in level.blocks if not block.discrete
    ]
    # The probabilities of discrete inputs may depend on whatever was removed after them.
    later = [
        block.index for level in solution.levels[depth + 1 :] for block in level.blocks if not block.discrete
    ]
    needed = np.concatenate([continuous, *(later if len(continuous) < len(inputs) else [])])
    entangled = any(np.isin(needed, index).any() for index in closed)

    sampled = partial(marginals.sampled, function)
    if len(continuous) and marginals.is_sample:
        return marginals.by_sampling(function)
    try:
        if entangled:
            other = marginals.keeping(needed) if len(np.union1d(needed, solution.f.order)) < 4 else None
            if other is None or not np.isin(needed, other.solution.f.order).all():
                return marginals.by_sampling(function)
            exact = _general(other, function, inputs, shape)
            if not len(continuous):
                return exact
            return deferred(lambda: (exact[0].mean(), exact[0].var()), shape, sampled)
        at = cache(partial(_at_nodes, solution, function, depth))
        law = _of_points(marginals, *at(solution.integral.rule))
    except EntangledError:
        return marginals.by_sampling(function)
    if not len(continuous):
        cuts = law.ppf(np.array([0.001, 0.1, 0.5, 0.9]).reshape(-1, *[1] * len(shape)))
        weights, points, error = marginals.resolved(
            at,
            lambda points: np.concatenate([points[:, None] < cuts, points[:, None] <= cuts], axis=1),
        )
        return _of_points(marginals, weights, points), lambda: error
    return deferred(lambda: marginals.moments_of(at), shape, sampled)
