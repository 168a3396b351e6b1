"""Segments under a level that wanders as AR(1) does, beneath independent noise.

Each point is whitened by a running estimate of that level. Begun afresh in a segment, the estimate differs
from the whole series' by an amount that fades geometrically, so any segment's cross-products follow from
running sums.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point.recursion import Direct
from bayes_ppl.models.change_point.rivals.lines import Fit, Lines, cross_products

_PAIRS = (0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)


def recurrence(factors: Array, terms: Array, *, backwards: bool = False) -> Array:
    """Return ``y[i] = terms[i] + factors[i] * y[i - 1]`` along the last axis; or with ``i + 1`` for both."""
    from scipy.linalg.lapack import dtbtrs

    band = np.ones((2, factors.size), order="F")
    band[1, :-1] = -factors[1:]
    return dtbtrs(band, terms.T, uplo="L", trans="T" if backwards else "N", diag="U")[0].T


class Wandering(Direct, Lines):
    """``Lines`` for any noise, that can score a segment between any two points at once."""

    def _innovations(self, rows: Array, starts: Array) -> Array:
        """Return ``rows`` less what the earlier points of their segment predict."""
        r, taken = self._r.copy(), self.reading.gains(self.noise)
        r[starts], taken[starts] = 0, self.noise.share
        taken = np.roll(taken, 1)
        return rows - recurrence(r * (1 - taken), r * taken * np.roll(rows, 1, axis=1))

    def products(self, starts: Array, degree: int) -> Array:
        anchors = np.repeat(starts, np.diff(starts, append=self.size)) if starts.size > 1 else 0
        rows = np.array(np.broadcast_arrays(*self._columns(slice(None), anchors, degree)))
        whitened = self._innovations(rows, starts) * self._gain
        whitened[:, starts] = 0
        upper = np.triu_indices(degree + 2)
        sums = [(part @ part.T)[upper] for part in np.split(whitened, starts[1:], axis=1)]
        return self._opening(starts, starts, degree) + np.transpose(sums)

    @cached_property
    def _sums(self) -> tuple[Array, ...]:
        """Each start's products and offset; the sums up to each end and beyond it; and the log fading."""
        at, first = np.arange(self.size), np.zeros(1, dtype=np.intp)
        rows = np.array(np.broadcast_arrays(*self._columns(at, 0, 1)))
        left = self._innovations(rows, first)
        fade = self._r * (1 - np.roll(self.reading.gains(self.noise), 1))
        offsets = self.noise.share * rows * np.roll(self._r, -1) - np.roll(rows - left, -1, axis=1)
        offsets[:, -1] = 0
        totals = np.cumulative_sum(cross_products(list(left * self._gain)), axis=1, include_initial=True)
        precision = np.square(self._gain)
        beyond = np.zeros((4, self.size + 1))
        beyond[:3, :-1] = recurrence(fade, left * precision, backwards=True)
        beyond[3, :-1] = recurrence(np.square(fade), precision[None], backwards=True)
        faded = np.log(np.maximum(np.append(fade, 0), 1e-30)).cumsum()
        return self._opening(at, 0) - totals[:, 1:], offsets, totals, beyond, faded

    def between(self, starts: Any, ends: Any) -> list[Array]:
        """Return the cross-products of segments from ``starts`` up to ``ends``, measured from point 0."""
        opening, offsets, totals, beyond, faded = self._sums
        fade = np.exp(np.clip(faded[ends] - faded[starts + 1], -60, 0))
        half = (beyond[3, starts + 1] - np.square(fade) * beyond[3, ends]) / 2
        offset = [each[starts] for each in offsets]
        pull = [half * offset[i] - beyond[i, starts + 1] + fade * beyond[i, ends] for i in range(3)]
        return [
            opening[k, starts] + totals[k, ends] + offset[i] * pull[j] + offset[j] * pull[i]
            for k, (i, j) in enumerate(_PAIRS)
        ]

    def splits(self) -> Iterator[tuple[Array, Fit, Fit]]:
        origin = self.t[0], self.x[0]
        for at in self._blocks():
            before, after = self.between(0, at), self.between(at, self.size)
            yield (
                at,
                Fit.of(self.noise, at, before, origin),
                Fit.of(self.noise, self.size - at, after, origin),
            )

    def scores(self, starts: Array, ends: Array) -> Array:
        return self._either(starts, ends, self.between(starts, ends))
