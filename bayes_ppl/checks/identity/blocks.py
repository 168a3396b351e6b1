"""A vector or matrix of the claim, taken out as a problem by itself."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bayes_ppl.checks.identity.parameters import MOST_NAMED, Block
from bayes_ppl.checks.identity.parts import Variable
from bayes_ppl.checks.identity.slices import Line
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.composite import PerDraw, Stacked
from bayes_ppl.distributions.multivariate import MultivariateNormal, MultivariateT
from bayes_ppl.distributions.scipy_adapters import Elliptical

#: A regression on sufficient statistics takes two draws for each, and is too slow with more than this.
_MOST_DRAWS = 3000


def of_part(variable: Variable, part: int) -> Block | None:
    """Return one vector or matrix of ``variable``."""
    if variable.factor is None:
        return None
    # One distribution may cover several parts, with arrays of parameters.
    leaves = list(_leaves(variable.factor))
    own, ellipse = leaves[part * len(leaves) // variable.parts], None
    if isinstance(own, Elliptical | MultivariateNormal | MultivariateT):
        locs = np.broadcast_to(own.loc, own.shape).reshape(-1, own.shape[-1])
        roots = own.root.reshape(-1, *own.root.shape[-2:])
        ellipse = locs[part % len(locs)], roots[part % len(roots)], float(getattr(own, "df", np.inf))
    return _block(variable, [part], own, ellipse)


def of_independent_elements(variable: Variable) -> Block | None:
    """Return all of a continuous variable that is claimed element by element, with its means and sds."""
    own = variable.factor
    if own is None or own.discrete or variable.event or variable.parts > MOST_NAMED:
        return None
    own = own.each[0] if isinstance(own, PerDraw) else own
    loc, sds = (np.broadcast_to(x, own.shape).ravel() for x in (own.mean(), own.std()))
    if not np.isfinite([loc, sds]).all():
        return None
    return _block(variable, range(variable.parts), own, (loc, np.diag(sds), np.inf))


def line_through(variable: Variable, part: int, block: Block, element: int) -> tuple[Line, float]:
    """Return a block's regression on one element, along which a Normal is that marginal, and a value."""
    elements, centred = variable.elements([part]), block.draws - block.draws.mean(axis=0)
    slopes = (
        block.ellipse[1] @ block.ellipse[1][element] if block.ellipse else centred.T @ centred[:, element]
    )
    direction = np.zeros(variable.origin.size)
    direction[elements] = slopes / slopes[element]
    line = Line(variable.residuals, variable.name, int(elements[element]), variable.anchor, direction)
    return line, float(block.draws[0, element])


def _leaves(distribution: Distribution) -> Iterator[Distribution]:
    if isinstance(distribution, Stacked | PerDraw):
        for part in distribution.each:
            yield from _leaves(part)
    else:
        yield distribution


def _block(
    variable: Variable, parts: Sequence[int], own: Distribution, ellipse: tuple[Array, Array, float] | None
) -> Block:
    """Return some ``parts`` of a variable, which ``own`` covers, as a problem by themselves."""
    residuals, elements = variable.residuals, variable.elements(parts)
    size, rng = math.prod(own.shape), np.random.default_rng(0)
    start, within = elements[0] // size * size, elements % size

    def whole(rows: Array) -> Array:
        values = np.tile(variable.origin, (len(rows), 1))
        values[:, elements] = rows
        return values

    def claim(rows: Array) -> Array:
        terms = own.logpdf(whole(rows)[:, start : start + size].reshape(-1, *own.shape))
        return np.reshape(terms, (len(rows), -1)).sum(axis=1)

    def model(rows: Array) -> Array:
        points = variable.at(whole(rows))
        if not residuals.children(variable.name):
            return residuals.model.evaluate(points)[0]
        # The factors that take this variable are right, so dividing by them integrates their variables out.
        return np.subtract(*residuals.sides(points)) + claim(rows)

    count = 64 if ellipse else min(_MOST_DRAWS, 256 + 2 * len(elements))
    draws = own.draw(rng, (count, *own.shape)).reshape(count, -1)[:, within]
    tolerance = variable.baseline.tolerance(residuals.evaluate(variable.at(whole(draws[:8]))))
    noise = float(np.median(np.nan_to_num(tolerance, posinf=0)))
    shape = variable.shape[-variable.event :]
    labels = [variable.labels[element] for element in elements]
    return Block(variable.label(parts), labels, shape, claim, model, draws, ellipse, noise, rng)
