"""The density identity along single variables: where a claimed posterior parts from the model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bayes_ppl.checks.result import Identity, Slice
from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.axis_scale import AxisScale
from bayes_ppl.plots.lettering import shortened
from bayes_ppl.plots.style import ALERT, DATA, EXACT, PRIOR, Captioned, canvas, legend_above

if TYPE_CHECKING:
    from bayes_ppl.checks.variational.result import Curve

_MOST_ROWS, _MOST_DOTS = 4, 100


def _excess(piece: Slice) -> float:
    """Return the largest residual in units of what rounding explains."""
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(piece.residual) / piece.tolerance, nan=0).max(initial=0))


def residuals(
    identity: Identity, exact_name: str, model_name: str = "model", caption: str = ""
) -> Captioned | None:
    """Return a row for each variable, those that were found at fault first."""
    blamed = [fault.variable for fault in identity.faults]
    pieces = [piece for piece in identity.slices if len(piece.x)]
    if not pieces:
        return None
    if identity.holds is False:
        pieces.sort(key=lambda piece: (piece.variable not in blamed, -_excess(piece)))
    # Each fault brings a slice, so a variable may have several.
    pieces = [next(p for p in pieces if p.variable == n) for n in dict.fromkeys(p.variable for p in pieces)]
    most, which = (_MOST_ROWS, "worst") if identity.holds is False else (2, "first")
    shown = pieces[:most]
    wrong = any(fault.kind != "evidence" for fault in identity.faults)
    figure, axes = canvas(len(shown), 2, size=(7.0, 2.0 * len(shown) + 0.8))
    names = shortened((piece.variable for piece in shown), 32)
    for piece, name, left, right in zip(shown, names, axes[::2], axes[1::2], strict=True):
        _row(piece, name, left, right, (model_name, exact_name), ALERT if wrong else EXACT)
    legend_above(figure, columns=4 if not any(np.isinf(p.residual).any() for p in shown) else 3)
    held = ", along one variable with the others held fixed" if len(pieces) > 1 else ""
    caption = caption or (
        f"Left: the model's density, and that of the {exact_name}{held}. "
        f"Right: the log of their ratio, minus a constant. If the {exact_name} is right, it stays in the "
        "grey band of rounding error. A slope means a wrong location; a bend, a wrong spread or shape."
    )
    # The check keeps slices of only a few variables, so their total is not known here.
    limit = f" No more than the {which} {most} variables are shown." if len(shown) == most else ""
    return Captioned("residual", figure, caption + limit)


def _scale(curve: Slice | Curve) -> AxisScale:
    low, high = curve.x.min(), curve.x.max()
    spread_out = low > 0 and high > 30 * np.median(curve.x) and not curve.discrete
    return AxisScale(log=True) if spread_out else AxisScale.over(low, high)


def _dotted(curve: Slice | Curve) -> bool:
    return curve.discrete and len(curve.x) <= _MOST_DOTS


def two_densities(
    axes: Axes, curve: Slice | Curve, true: Array, name: str, labels: tuple[str, str], colour: str = ALERT
) -> None:
    """Draw the claim of ``curve`` as a thin line, over the ``true`` density as a broad one."""
    scale, dots = _scale(curve), _dotted(curve)
    x, line = scale.place(curve.x), "o" if dots else "-"
    stretch = curve.x * np.log(10) if scale.log else 1 if curve.discrete else scale.unit
    axes.plot(x, true * stretch, line, color=EXACT, alpha=0.4, linewidth=4, markersize=7, label=labels[0])
    axes.plot(x, curve.claim * stretch, line, color=colour, linewidth=1.5, markersize=3, label=labels[1])
    axes.set(xlabel=scale.label(name), ylabel="probability" if curve.discrete else "density")
    axes.update_datalim([(x[0], 0)])
    axes.margins(x=0.3 if dots and len(x) <= 3 else 0.05)
    axes.locator_params(nbins=5)
    axes.locator_params(axis="x", integer=curve.discrete)


def _row(piece: Slice, name: str, left: Axes, right: Axes, names: tuple[str, str], colour: str) -> None:
    model_name, exact_name = names
    right.sharex(left)
    two_densities(left, piece, piece.model, name, names, colour)
    x, dots = _scale(piece).place(piece.x), _dotted(piece)
    finite = np.isfinite(piece.residual)
    tolerance = np.where(finite, piece.tolerance, np.nan)
    right.fill_between(x, -tolerance, tolerance, color=PRIOR, alpha=0.25, linewidth=0, label="rounding")
    right.plot(
        x,
        np.where(finite, piece.residual, np.nan),
        "." if dots else "-",
        color=DATA,
        linewidth=1.2,
        label="residual",
    )
    for height, marker, side, where in (
        (0.96, "^", model_name, piece.residual == np.inf),
        (0.04, "v", exact_name, piece.residual == -np.inf),
    ):
        if where.any():
            right.plot(
                x[where],
                np.full(where.sum(), height),
                marker,
                color=ALERT,
                markersize=4,
                transform=right.get_xaxis_transform(),
                label=f"only the {side} allows" if model_name == "model" else f"only {side} allows",
            )
    right.margins(y=0.15)
    right.set_ylabel("residual (nats)")
    right.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
    right.yaxis.get_offset_text().set_fontsize(9)
    right.set_xlabel(left.get_xlabel())
    right.locator_params(axis="y", nbins=5)
