"""Many bracketed roots at once. (Importing ``scipy.optimize`` takes longer than most solutions do.)"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_ppl.numerics.arrays import Array

_EPSILON, _TINY = float(np.finfo(float).eps), float(np.finfo(float).tiny)


@np.errstate(all="ignore")
def find_root(function: Callable[[Array], Array], low: Any, high: Any, tolerance: float = 1e-14) -> Array:
    """Return where ``function`` crosses zero between the finite ``low`` and ``high``, element by element.

    Without a sign change, the end nearer to zero is returned. The search stops when the bracket is down
    to rounding, or ``function`` is within ``tolerance`` of zero. The method is Chandrupatla's (1997),
    bisecting on a log scale while a bracket spans many orders of magnitude.
    """
    a, b, fa, fb = np.broadcast_arrays(low, high, function(np.asarray(low)), function(np.asarray(high)))
    x = (a + b) / 2
    for _ in range(300):
        best = np.where(np.abs(fa) < np.abs(fb), a, b)
        done = ~(np.sign(fa) * np.sign(fb) < 0) | (np.minimum(np.abs(fa), np.abs(fb)) <= tolerance)
        done |= np.abs(a - b) <= 2 * _EPSILON * np.abs(best) + 2 * _TINY
        if done.all():
            return best
        x = np.where(done, a, x)
        fx = function(x)
        same = done | (np.sign(fx) == np.sign(fa))
        c, fc = np.where(same, a, b), np.where(same, fa, fb)
        b, fb = np.where(same, b, a), np.where(same, fb, fa)
        a, fa = x, fx

        xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
        step = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
        least = np.minimum(0.5, _EPSILON * np.abs(a) / np.abs(b - a))
        interpolated = a + np.clip(step, least, 1 - _EPSILON) * (b - a)
        near, far = np.maximum(np.minimum(np.abs(a), np.abs(b)), _TINY), np.maximum(np.abs(a), np.abs(b))
        wide = far > np.where(np.sign(a) * np.sign(b) < 0, 1e6, 1e3) * near
        middle = np.where(wide, np.sign(a + b) * np.sqrt(near) * np.sqrt(far), (a + b) / 2)
        inside = (interpolated - a) / (b - a)
        smooth = (phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi) & (inside > 0) & (interpolated != b)
        x = np.where(smooth, interpolated, middle)
    raise ArithmeticError("a root was not found in 300 steps")
