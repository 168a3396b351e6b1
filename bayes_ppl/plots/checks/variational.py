"""An approximation beside its optimum or the posterior, and the size of its errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bayes_ppl.checks.variational.result import ApproximationCheck, CaviCheck, Curve
from bayes_ppl.plots.checks.residual import two_densities
from bayes_ppl.plots.lettering import literals, shortened
from bayes_ppl.plots.style import (
    ALERT,
    DATA,
    EXACT,
    PRIOR,
    Captioned,
    canvas,
    legend_above,
    panels,
    selection,
)

_MOST_PANELS, _MOST_ROWS = 6, 24
#: Distances from the optimum are drawn within these bounds.
_LEAST, _MOST = 1e-15, 10.0


def figures(check: CaviCheck | ApproximationCheck) -> Iterator[Captioned]:
    """Yield the densities of single elements, then the errors."""
    if check.curves:
        yield densities(check.curves, "optimum" if isinstance(check, CaviCheck) else "posterior")
    if isinstance(check, ApproximationCheck):
        yield from filter(None, [moments(check), weights(check)])
    elif "error" in check.table.columns:
        yield distances(check)


def densities(curves: Sequence[Curve], reference: str) -> Captioned:
    """Return a panel for each of the first few elements."""
    figure, axes = panels(min(len(curves), _MOST_PANELS))
    names = shortened((curve.variable for curve in curves[:_MOST_PANELS]), 36)
    for curve, name, own in zip(curves, names, axes, strict=False):
        two_densities(own, curve, curve.reference, name, (reference, "approximation"))
    legend_above(figure)
    caption = f"The approximation (red) and the {reference} (blue), for the elements that are furthest off."
    return Captioned("approximation", figure, caption)


def distances(check: CaviCheck) -> Captioned:
    """Return each factor's distance from its optimum, beside the tolerance."""
    order = np.argsort(-check.table["error"], kind="stable")[:_MOST_ROWS]
    figure, (axes,) = canvas(size=(7.0, 1.4 + 0.35 * len(order)))
    axes.axvspan(_LEAST / 3, check.tolerance, color=PRIOR, alpha=0.25, linewidth=0, label="tolerance")
    for column, marker, colour in (("noise", "|", DATA), ("error", "o", EXACT)):
        x = np.clip(check.table[column][order], _LEAST, _MOST)
        axes.plot(
            x, range(len(order)), marker, color=colour, markersize=11 if marker == "|" else 6, label=column
        )
    axes.set_yticks(range(len(order)), literals(check.table["factor"][order]))
    axes.set(xscale="log", xlim=(_LEAST / 3, 3 * _MOST), ylim=(len(order) - 0.5, -0.5))
    axes.set_xlabel(
        "distance from the optimum (sds)"
        + ("" if check.claimed_elbo is None else ", or from the ELBO (nats)")
    )
    legend_above(figure)
    caption = "A correct factor lies in the grey band. The tick is the error of the expectation itself."
    caption += selection(len(order), len(check.table), "factors", "the worst")
    return Captioned("errors", figure, caption)


def moments(check: ApproximationCheck) -> Captioned:
    """Return the error in each mean and sd, the worst first."""
    table = check.table
    errors = table["mean error"], 100 * table["sd error"]
    worst = np.nan_to_num(np.fmax(np.abs(table["mean error"]), np.abs(table["sd error"])))
    order = np.argsort(-worst, kind="stable")[:_MOST_ROWS]
    figure, axes = canvas(1, 2, size=(7.0, 1.5 + 0.25 * len(order)), sharey=True)
    for own, error, limit, label in zip(
        axes,
        errors,
        check.tolerance * np.array([1, 100]),
        ("error in the mean (posterior sds)", "error in the sd (%)"),
        strict=True,
    ):
        own.axvspan(-limit, limit, color=PRIOR, alpha=0.25, linewidth=0, label="tolerance")
        own.axvline(0, color=DATA, linewidth=0.6)
        own.scatter(
            error[order],
            range(len(order)),
            color=[ALERT if abs(x) > limit else EXACT for x in error[order]],
            zorder=3,
        )
        own.set_xlabel(label)
        own.use_sticky_edges = False
    axes[0].set_yticks(range(len(order)), literals(table["variable"][order]))
    axes[0].set_ylim(len(order) - 0.5, -0.5)
    legend_above(figure)
    caption = f"The approximation minus the posterior, which comes from {check.reference}."
    caption += selection(len(order), len(table), "elements", "the worst")
    return Captioned("errors", figure, caption)


def weights(check: ApproximationCheck) -> Captioned | None:
    """Return a histogram of the log importance weights; None if they are all but equal."""
    logs = check.log_weights[np.isfinite(check.log_weights)]
    if not len(logs) or np.ptp(logs) < 1e-6:
        return None
    figure, (axes,) = canvas(size=(5.6, 3.0))
    axes.hist(logs, 60, color=EXACT, log=True)
    axes.axvline(0, color=DATA, linewidth=0.8)
    axes.set(xlabel="log posterior density minus log q, at draws from q", ylabel="draws")
    caption = (
        "An exact q puts every draw at 0, and the mean is minus the KL divergence. A long right tail is "
        f"posterior mass that q seldom reaches; its Pareto k is {check.pareto_k:.2f}."
    )
    return Captioned("weights", figure, caption)
