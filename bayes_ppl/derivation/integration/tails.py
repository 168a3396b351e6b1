"""Power laws that go on past the point where rounding takes over, as when an sd or a share nears 0."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks.block import Collapsed
from bayes_ppl.derivation.blocks.normal import NormalBlock
from bayes_ppl.derivation.integration.integrand import Integrand
from bayes_ppl.derivation.space import Target

#: A log density whose slope changes by less than this over a unit of a logarithm is straight.
_STRAIGHT = 1e-3
#: A tail is read at these distances in a logarithm: runs of unit steps, nearly as far as floats go.
_STEPS = np.r_[0:40.0, 80:83, 160:163, 250:253]
#: At least so many of them must have less rounding than this.
_LEAST_STEPS, _CLEAR = 6, 3e-5
#: A tail that is this far down by the last of those needs no more.
_GONE = 90.0
#: The step with the least error is taken, or the farthest whose error is below this.
_NEGLIGIBLE = 1e-9
#: A tail holds little mass if it falls this fast, and is this far down.
_FAST, _DEEP = 0.1, 7.0
#: A conditional has settled if a step changes it by less than this share. The second is nothing in any unit.
_SETTLED, _NOTHING = 3e-7, 1e-30
#: In a tail that holds little mass, this share will do.
_NEARLY = 1e-4


class _Held(Target):
    """``parent``, with the coordinate ``j`` held between ``ends``."""

    def __init__(self, parent: Target, j: int, ends: Array) -> None:
        self.space, self.work, self.left, self.cost = parent.space, parent.work, parent.left, parent.cost
        own = np.arange(self.space.size) == j
        self._parent, self._ends = parent, np.where(own, ends[:, None], [[-np.inf], [np.inf]])

    def __call__(self, u: Array) -> tuple[Array, Array]:
        return self._parent(u.clip(*self._ends))

    def gradient(self, u: Array, index: Array) -> Array | None:
        return self._parent.gradient(u.clip(*self._ends), index)


def extend_tails(f: Integrand, mode: Array, levels: Sequence[Collapsed]) -> None:
    """Give ``f`` the limits beyond which its log density is continued as a straight line.

    Closed forms cannot be fitted out there. So they must have settled by then, or little mass may be left.
    """
    normal = all(isinstance(block, NormalBlock) for level in levels for block in level.blocks)
    for j, end in product(np.flatnonzero(f.logged & ~f.faces[:, :-1].any(axis=0)), (0, 1)):
        at = mode[j] + (2 * end - 1) * _STEPS
        v = np.where(np.arange(f.size) == j, at[:, None], mode)
        if (found := _straight_from(f, int(j), v)) is None:
            continue
        step, slack, slight = found
        # A slight tail is held only in a funnel's neck. Elsewhere its far values may decide a moment.
        settled = (normal or not slight) and _have_settled(
            levels, f.points(v[step - 1 : step + 1]), _NEARLY if slight else _SETTLED
        )
        if settled or slight:
            f.limits[end, j], f.slack = at[step], max(f.slack, 0 if slight else slack)
            if levels and settled:
                ends = np.where(np.arange(2) == end, at[step], [-np.inf, np.inf])
                levels[0].parent = _Held(levels[0].parent, f.order[j], ends)


def _straight_from(f: Integrand, j: int, v: Array) -> tuple[int, float, bool] | None:
    """Return the row from which a tail is best continued, its slope's error, and whether it is slight."""
    density, noise = f(v)
    # Beside a bound other than zero, floating point holds only some of the steps.
    coarse = np.abs(np.spacing(f.interval[j].value(v[:, j]))) * np.exp(-f.interval[j].log_slope(v[:, j]))
    clear = np.cumprod(np.isfinite(density) & (noise + coarse < max(_CLEAR, 10 * noise[0]))).sum()
    if clear < _LEAST_STEPS or density[min(clear, len(v) - 1)] == -np.inf:
        return None
    falls, depths = -np.diff(density[1:clear]), density[0] - density[2:clear]
    bends = np.abs(np.diff(density[:clear], 2)) + noise[2:clear] + np.abs(falls) * coarse[2:clear]
    # What a step predicts must also hold at the last one.
    ahead = _STEPS[clear - 1] - _STEPS[2:clear]
    misses = np.abs(depths + falls * ahead - depths[-1]) - bends[-1]
    bends = np.maximum(bends, misses / (1 + ahead))
    usable = (bends < np.minimum(falls, _STRAIGHT)) & (_STEPS[2:clear] - _STEPS[: clear - 2] == 2)
    if not usable[-1] or depths[-1] > _GONE:
        return None
    errors = np.where(usable, np.exp(-depths) * bends / falls**2, np.inf)
    best = np.flatnonzero(errors <= np.maximum(errors.min(), _NEGLIGIBLE / falls))[-1]
    return int(best) + 2, float(bends[best]), bool(falls[best] > _FAST and depths[best] > _DEEP)


def _have_settled(levels: Sequence[Collapsed], u: Array, share: float) -> bool:
    """Say whether every conditional is the same, within that ``share``, at the two points ``u``."""
    for level in levels:
        for block, params in zip(level.blocks, level.solve(u)[2], strict=True):
            near, far = block.summary(params)
            if not (np.abs(far - near) <= share * np.abs(near).max(axis=-1, keepdims=True) + _NOTHING).all():
                return False
    return True
