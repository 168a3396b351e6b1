"""Adaptive quadrature in one dimension, which copes with kinks, jumps, spikes and many modes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.integration.integrand import Integrand, Rule
from bayes_ppl.derivation.integration.modes import Mode
from bayes_ppl.derivation.numerical import Curve

_ORDER, _PANEL_ERROR, _MOST_PANELS = 21, 1e-9, 3000
#: Panels reach out until the log density is this far down, which leaves room for slowly converging moments.
_DEPTH = 90.0
# Clenshaw-Curtis nodes include a panel's ends, so no jump can hide between two panels.
_NODES = chebyshev.chebpts2(_ORDER)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1)).T
_WEIGHTS = _TO_SERIES @ np.array([0 if k % 2 else 1 / (1 - k**2) for k in range(_ORDER)])


class Line:
    """The integral over ``t``, where the coordinate is ``centre + sd * sinh(t)``.

    The panels must also reproduce the density at ``checks``, where a narrow peak may sit.
    """

    method = "quadrature"

    def __init__(self, f: Integrand, modes: Sequence[Mode], checks: Array) -> None:
        self.f, self.modes, self._centre, self._sd = f, modes, modes[0].v[0], abs(modes[0].axes[0, 0])
        around = [mode.v[0] + mode.axes[0, 0] * np.array([-6, 0, 6]) for mode in modes[1:]]
        seen, checks = f(checks[:, None])[0], self._t(checks)
        seen += np.log(self._sd * np.cosh(checks))
        breaks = np.unique(np.concatenate([self._reach(checks, seen), *map(self._t, around)]))
        left, width = breaks[:-1], np.diff(breaks)
        density, noise = self._panels(left, width)
        while True:
            top = np.nanmax(density)
            values = np.nan_to_num(np.exp(density - top))
            series, total = values @ _TO_SERIES, (values @ _WEIGHTS) @ width
            errors = np.abs(series[:, -3:]).sum(axis=1) * width / total
            panel = np.searchsorted(left, checks, "right").clip(1, len(left)) - 1
            inside = 2 * (checks - left[panel]) / width[panel] - 1
            missed = np.nan_to_num(np.exp(seen - top)) - chebyshev.chebval(
                inside.clip(-1, 1), series[panel].T, tensor=False
            )
            np.maximum.at(
                errors, panel, np.where(np.abs(inside) <= 1, np.abs(missed) * width[panel] / total, 0)
            )
            rough = errors > _PANEL_ERROR + 10 * (values * noise).max(axis=1) * width / total
            if not (rough := rough & (width > 1e-13)).any():
                break
            if len(left) > _MOST_PANELS:
                raise DeriveError(f"its density is too rough for {_MOST_PANELS:,} panels of quadrature")
            halves = np.append(left[rough], (left + width / 2)[rough]), np.tile(width[rough] / 2, 2)
            parts = zip((left, width, density, noise), (*halves, *self._panels(*halves)), strict=True)
            left, width, density, noise = (np.concatenate([old[~rough], new]) for old, new in parts)
            left, width, density, noise = (each[np.argsort(left)] for each in (left, width, density, noise))
        self._left, self._width = left, width
        self.rule = self._rule(left, width, density, noise)
        self.error = float(errors.sum()) + self.rule.rounding

    def _t(self, v: Array) -> Array:
        return np.arcsinh((v - self._centre) / self._sd)

    def _v(self, t: Array) -> Array:
        return self._centre + self._sd * np.sinh(t)

    def _evaluate(self, t: Array) -> tuple[Array, Array]:
        density, noise = self.f(self._v(t)[..., None])
        return density + np.log(self._sd * np.cosh(t)), noise

    def _panels(self, left: Array, width: Array) -> tuple[Array, Array]:
        return self._evaluate(left[:, None] + width[:, None] * (_NODES + 1) / 2)

    def _reach(self, checks: Array, seen: Array) -> Array:
        """Return breaks that go on until the density is negligible, or cannot be evaluated."""
        rungs = np.concatenate(
            [[1.2, 2.2, 3.0], np.arange(4, 12, 1.5), np.arange(12, 100, 4), np.arange(100, 320, 20)]
        )
        breaks = np.concatenate([-rungs[::-1], [0], rungs])
        density = self._evaluate(breaks)[0]
        floor = max(np.nanmax(density), np.nanmax(seen, initial=-np.inf)) - _DEPTH
        reached = np.concatenate([breaks[density > floor], checks[seen > floor]])
        first, last = np.searchsorted(breaks, reached.min()), np.searchsorted(breaks, reached.max(), "right")
        return breaks[max(first - 1, 0) : last + 1]

    def _rule(self, left: Array, width: Array, density: Array, noise: Array) -> Rule:
        t = (left[:, None] + width[:, None] * (_NODES + 1) / 2).ravel()
        # Beside a stretch that cannot be evaluated, the mass may go on for a unit of t or more.
        unknown = np.concatenate([[True], np.isnan(density).ravel(), [True]])
        lost = np.nanmax(density.ravel()[unknown[:-2] | unknown[2:]], initial=-np.inf)
        return Rule.of(
            self._v(t)[:, None], (density + np.log(width[:, None] * _WEIGHTS)).ravel(), noise.ravel(), lost
        )

    def rules(self) -> Iterator[Rule]:
        """Yield the rule, and then ever finer ones."""
        yield self.rule
        left, width = self._left, self._width
        while True:
            left, width = np.column_stack([left, left + width / 2]).ravel(), np.repeat(width / 2, 2)
            yield self._rule(left, width, *self._panels(left, width))

    def curve(self, j: int) -> Curve:
        """Return the density of the coordinate."""
        return self._curve

    def ppf(self, q: Array) -> Array:
        """Return the points that uniforms give."""
        return self._curve.ppf(q)

    @cached_property
    def _curve(self) -> Curve:
        return Curve(
            lambda v: self.f(v[..., None])[0] - self.rule.log_total,
            self._v(np.append(self._left, self._left[-1] + self._width[-1])),
            self._centre,
            self._sd,
            self.f.range_of(0, np.zeros(0)),
            self.error,
        )
