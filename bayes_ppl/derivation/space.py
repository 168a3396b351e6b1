"""A model's variables as one row of free coordinates, and its density there."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.progress import QUIET_SECONDS
from bayes_ppl.core.protocols import LogDensity, Support
from bayes_ppl.derivation.charts import Interval, ZeroSum, tie
from bayes_ppl.derivation.errors import DeriveError, TooMuchWorkError

#: The most numbers in one array of points.
BLOCK = 1 << 20
#: Work is counted in points times numbers of data. This much takes a few minutes.
_MOST_WORK = 4e9
#: However large the data, this many points are allowed, so that the limit grows with them.
_LEAST_POINTS = 50_000
#: The work of a point with no data, and of a call to a Python function.
_POINT, _CALL = 30, 1000
#: A survey for hidden mass takes about this much work, and at most this many points.
_SURVEY, _MOST_SURVEYED = 1.5e6, 1 << 14


class Space:
    """Coordinates: whole numbers as they are, bounded ones by a log or logit, and tied ones by a chart."""

    def __init__(self, density: LogDensity) -> None:
        self.density, self.shapes = density, dict(density.shapes)
        supports = {name: density.supports.get(name, Support()) for name in self.shapes}
        self.ties = {n: chart for n, s in supports.items() if (chart := tie(n, s, self.shapes[n]))}
        sizes = [self.ties[n].size if n in self.ties else math.prod(s) for n, s in self.shapes.items()]
        ends = np.cumsum([0, *sizes])
        self.size = int(ends[-1])
        self.slices = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(self.shapes)}
        #: For each coordinate, the position of its variable.
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self.discrete = np.repeat([support.discrete for support in supports.values()], sizes)
        self.tied = np.repeat([name in self.ties for name in self.shapes], sizes)
        self.lower, self.upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        for name, support in supports.items():
            if name not in self.ties:
                self.lower[self.slices[name]] = np.broadcast_to(support.lower, self.shapes[name]).ravel()
                self.upper[self.slices[name]] = np.broadcast_to(support.upper, self.shapes[name]).ravel()
        #: The coordinates that are held at given values, and those values on the natural scale.
        self.held, self.given = np.zeros(self.size, dtype=bool), np.zeros(self.size)
        self.rechart()

    @cached_property
    def numbers(self) -> Array:
        """The distinct numbers in the model, in order; of a large array, some."""
        arrays = [np.ravel(array)[:: 1 + np.size(array) // 4096] for array in self.density.constants]
        numbers = np.unique(np.concatenate([[0.0], *arrays], dtype=float))
        return numbers[np.isfinite(numbers)]

    def rechart(self) -> None:
        """Follow a change of ``lower``, ``upper`` or ``held``."""
        plain = self.discrete | self.held
        self.interval = Interval(np.where(plain, -np.inf, self.lower), np.where(plain, np.inf, self.upper))
        self._bounded = np.flatnonzero(self.interval.bounded)
        self._bounded_interval = self.interval[self._bounded]

    def hold(self, given: Mapping[str, Any]) -> None:
        """Fix variables at the ``given`` values, but for elements that are NaN."""
        if not isinstance(given, Mapping):
            raise InputError(f"given must be a dictionary of values by variable; got {type(given).__name__}.")
        for name, value in given.items():
            shape, own = (
                self.shapes[inputs.choice("each name in given", name, list(self.shapes))],
                self.slices[name],
            )
            try:
                x = np.broadcast_to(np.asarray(value, dtype=float), shape)
            except (TypeError, ValueError):
                raise InputError(
                    f"given[{name!r}] must be numbers of the shape {shape}; got {value!r:.60}."
                ) from None
            free = np.isnan(x).ravel()
            if name in self.ties:
                if free.any() and not free.all():
                    raise DeriveError(
                        f"the elements of {name} are tied, so it must be given whole or not at all."
                    )
                chart = self.ties[name]
                with np.errstate(all="ignore"):
                    self.given[own], self.held[own] = np.nan_to_num(chart.free(x).ravel()), not free.any()
                    back = chart.value(self.given[own].reshape(chart.units, chart.width))[0].reshape(shape)
                allowed = free | np.isclose(back, x, rtol=1e-6, atol=1e-9 * np.abs(x).max()).ravel()
            else:
                self.given[own], self.held[own] = np.nan_to_num(x.ravel()), ~free
                allowed = free | (
                    np.clip(x.ravel(), self.lower[own], self.upper[own]) == x.ravel()
                ) & np.isfinite(x.ravel())
                allowed &= ~self.discrete[own] | (self.given[own] % 1 == 0)
            if not allowed.all():
                raise InputError(f"given[{name!r}] must be a value that {name} can take; got {value!r:.60}.")
        self.rechart()

    def log_jacobian_of(self, u: Array, index: Array) -> Array:
        """Return the part of the log Jacobian that the coordinates ``index`` give."""
        total = self.interval[index].log_slope(u[:, index]).sum(axis=1)
        for name, chart in self.ties.items():
            if self.slices[name].start in index:
                total += chart.value(u[:, self.slices[name]].reshape(len(u), chart.units, -1))[1].sum(axis=1)
        return total

    def index(self, name: str) -> Array:
        """Return the coordinates of a variable that are not held."""
        every = np.arange(self.size)[self.slices[name]]
        return every[~self.held[every]]

    def natural(self, u: Array) -> tuple[dict[str, Array], Array]:
        """Return the variables at each row of ``u``, and the log Jacobian: NaN beyond floating point."""
        x, interval = u.copy(), self._bounded_interval
        x[:, self._bounded] = bounded = interval.value(u[:, self._bounded])
        log_jacobian = interval.log_slope(interval.reached(bounded)).sum(axis=1)
        values = {}
        for name, shape in self.shapes.items():
            own = x[:, self.slices[name]]
            if chart := self.ties.get(name):
                own, more = chart.value(own.reshape(len(u), chart.units, chart.width))
                log_jacobian += 0 if self.held[self.slices[name]].any() else more.sum(axis=1)
            elif self.discrete[self.slices[name]].any():
                own = np.nan_to_num(own).astype(np.int64)
            values[name] = own.reshape(len(u), *shape)
        return values, np.where(np.isfinite(u.sum(axis=1)), log_jacobian, np.nan)

    def free(self, values: Values) -> Array:
        """Return the coordinates of points that are given by variable, with the held ones put back."""
        parts = []
        for name in self.shapes:
            x = np.asarray(values[name], dtype=float)
            parts.append((self.ties[name].free(x) if name in self.ties else x).reshape(len(x), -1))
        return np.where(self.held, self.given, self.interval.free(np.concatenate(parts, axis=1)))

    def describe(self, index: Array) -> str:
        """Return the variables that the coordinates ``index`` belong to; a few elements are named singly."""
        labels, names = Joint({}, dims=self.density.dims, coords=self.density.coords), []
        for position in np.unique(self.owner[index]):
            name = list(self.shapes)[position]
            own, start = np.sort(index[self.owner[index] == position]), self.slices[name].start
            if name in self.ties or len(own) == math.prod(self.shapes[name]):
                names.append(name)
            elif len(own) > 3:
                names.append(f"{len(own):,} elements of {name}")
            else:
                names += np.array(labels.element_names(name, self.shapes[name]))[own - start].tolist()
        return ", ".join(names if len(names) <= 12 else [*names[:10], f"{len(names) - 10} more variables"])


class Work:
    """How much of the density has been evaluated, against a limit that does not depend on the machine."""

    _finished = False

    def __init__(self, space: Space, patience: float, show: bool) -> None:
        density = space.density
        self.point = max(density.point_cost(), space.size) + (_POINT if density.vectorised else _CALL)
        self.limit = patience * max(_MOST_WORK, _LEAST_POINTS * self.point)
        self.done, self.stage = 0.0, "looking for closed forms"
        self._due = time.monotonic() + QUIET_SECONDS if show else np.inf

    def require(self, points: float) -> None:
        """Refuse, if that many more points would pass the limit."""
        if points * self.point > self.left and not self._finished:
            raise TooMuchWorkError(
                f"the density would have to be evaluated at over {self.limit / self.point:,.0f} points"
            )

    def add(self, points: int) -> None:
        """Count points that are about to be evaluated."""
        self.require(points)
        self.done += points * self.point
        if time.monotonic() > self._due:
            print(
                f"derive: {self.stage}, {self.done / self.point:,.0f} evaluations so far",
                file=sys.stderr,
                flush=True,
            )
            self._due = time.monotonic() + 2 * QUIET_SECONDS

    def survey(self, cost: float) -> int:
        """Return how many points of that ``cost`` a survey may take: never much of the work that is left."""
        return int(np.clip(min(_SURVEY, self.left / 50) / cost / self.point, 0, _MOST_SURVEYED))

    def finish(self) -> None:
        """Allow as much again for each later task, such as a marginal or some draws, and be quiet."""
        self._due, self._finished = np.inf, True

    @property
    def left(self) -> float:
        """The work that is still allowed."""
        return self.limit - (0 if self._finished else self.done)


class Target(Protocol):
    """A log density over the coordinates that are ``left``. It ignores the others, or holds them fixed."""

    space: Space
    work: Work
    left: Array
    #: How many points of the model's own density one point takes.
    cost: float

    def __call__(self, u: Array) -> tuple[Array, Array]:
        """Return the log density at each row, NaN where it cannot be told, and the size of its error."""

    def gradient(self, u: Array, index: Array) -> Array | None:
        """Return the derivatives by the coordinates ``index``, if they are known."""
        return None

    def moved(self, u: Array, index: Array, to: Array) -> tuple[Array, Array]:
        """Evaluate each row of ``u`` with the coordinates ``index`` set to each of its rows in ``to``.

        ``to`` is (rows, probes, coordinates). ``index`` may have a row for each probe.
        """
        rows, probes = len(u), to.shape[1]
        self.work.require(rows * probes * self.cost)
        to = np.broadcast_to(to, (rows, *to.shape[1:]))
        found, step = np.empty((2, rows * probes)), max(1, BLOCK // u.shape[1])
        for first in range(0, rows * probes, step):
            row, probe = np.divmod(np.arange(first, min(first + step, rows * probes)), probes)
            points = u[row]
            if index.ndim == 1:
                points[:, index] = to[row, probe]
            else:
                np.put_along_axis(points, index[probe], to[row, probe], axis=1)
            found[:, first : first + step] = self(points)
        return found[0].reshape(rows, probes), found[1].reshape(rows, probes)


class ModelTarget(Target):
    """The model's own density, with the Jacobian."""

    cost = 1.0

    def __init__(self, space: Space, work: Work) -> None:
        self.space, self.work = space, work
        self.left = np.flatnonzero(~space.held)

    def __call__(self, u: Array) -> tuple[Array, Array]:
        values, log_jacobian = self.space.natural(u)
        known = np.isfinite(log_jacobian)
        density, noise = np.full(len(u), np.nan), np.zeros(len(u))
        if known.any():
            self.work.add(int(known.sum()))
            found, size = self.space.density.evaluate(values if known.all() else _rows(values, known))
            density[known] = np.where(found < np.inf, found, -np.inf) + log_jacobian[known]
            noise[known] = np.where(np.isfinite(found), size, 0) * self.space.density.epsilon
        return density, noise + np.abs(np.where(known, log_jacobian, 0)) * np.finfo(float).eps

    def gradient(self, u: Array, index: Array) -> Array | None:
        space, every = self.space, list(self.space.shapes)
        names = tuple(every[position] for position in np.unique(space.owner[index]))
        known = np.isfinite(u).all(axis=1, keepdims=True)
        slopes = space.density.gradient_by(
            space.natural(u if known.all() else np.where(known, u, 0))[0], names
        )
        if slopes is None:
            return None
        self.work.add(2 * len(u))
        flat = np.zeros(u.shape)
        for name in names:
            chart, slope = space.ties.get(name), slopes[name]
            if chart is None or isinstance(chart, ZeroSum):
                flat[:, space.slices[name]] = (chart.free(slope) if chart else slope).reshape(len(u), -1)
        flat, interval = flat[:, index], space.interval[index]
        if interval.bounded.any():
            at = u[:, index]
            flat = flat * np.exp(interval.log_slope(at)) + interval.log_slope_derivative(at)
        return flat if known.all() else np.where(known, flat, np.nan)


def _rows(values: Mapping[str, Array], which: Array) -> dict[str, Array]:
    return {name: array[which] for name, array in values.items()}
