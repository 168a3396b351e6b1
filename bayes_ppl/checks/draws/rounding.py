"""Draws that were written out with few digits, or kept in single precision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayes_ppl.core.inputs import Array

#: Programs write at least this many digits. Draws that are coarser still are the sampler's own doing.
_FIGURES, _DECIMALS = range(4, 13), range(2, 13)
#: This many draws settle the matter: by chance, each fits 12 figures once in a thousand times.
_SAMPLE = 500
_LEAST_SINGLE = float(np.finfo(np.float32).smallest_subnormal)


@dataclass(frozen=True)
class Rounding:
    """A grid of numbers that all of a variable's draws lie on."""

    digits: int
    unit: Literal["significant figures", "decimal places", "binary digits (float32)"]

    @np.errstate(all="ignore")
    def step(self, x: Array) -> Array:
        """Return the spacing of the grid, on the side of each ``x`` that is nearer to zero."""
        if self.unit == "decimal places":
            return np.full(x.shape, 10.0**-self.digits)
        decimal = self.unit == "significant figures"
        base, log, least = (10.0, np.log10, 1e-300) if decimal else (2.0, np.log2, _LEAST_SINGLE)
        return np.maximum(base ** (np.ceil(log(np.abs(x, dtype=float))) - self.digits), least)

    @np.errstate(all="ignore")
    def apply(self, x: Array) -> Array:
        """Return ``x`` rounded to the grid."""
        step = self.step(x)
        return np.round(x / step) * step

    def __str__(self) -> str:
        return f"{self.digits} {self.unit}"


def too_coarse(name: str, grid: Rounding) -> str:
    """Return the doubt about a variable that cannot be tested for its rounding."""
    return (
        f"The draws of {name} are rounded to {grid}, and that rounding is too coarse for so narrow a "
        "posterior, so it was not checked. Keep more digits (in CmdStan, sig_figs=17)."
    )


def detect(x: Array) -> Rounding | None:
    """Return the coarsest grid that the draws ``x`` lie on, if there is one."""
    # A table reader takes 299792 for an integer. Smaller integers are rounded by no program.
    if x.dtype.kind != "f" and np.abs(x).max(initial=0) < 10 ** (_FIGURES.start - 1):
        return None
    sample = x.flat[np.linspace(0, x.size - 1, _SAMPLE).astype(int)].astype(float)

    def fits(grid: Rounding) -> bool:
        return bool(np.all(np.abs(grid.apply(sample) - sample) <= 1e-15 * np.abs(sample)))

    kinds = (
        [Rounding(digits, "significant figures") for digits in _FIGURES],
        [Rounding(digits, "decimal places") for digits in _DECIMALS],
        [Rounding(24, "binary digits (float32)")],
    )
    found = [next(filter(fits, grids)) for grids in kinds if fits(grids[-1])]
    return max(found, key=lambda grid: float(np.mean(grid.step(sample))), default=None)


def off_zero(x: Array) -> Array:
    """Return draws with those rounded to 0 moved a little up, as a share of 0 is infinitely far out."""
    grid = None if x.all() else detect(x)
    return np.where(x == 0, grid.step(x) / 6, x) if grid else x
