"""The scalar elements of a posterior or a result, and which of them get a panel of their own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.checks.result import Result
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.distributions.empirical import Empirical
from bayes_ppl.distributions.scipy_adapters import ProbabilityTable
from bayes_ppl.plots.axis_scale import AxisScale
from bayes_ppl.plots.lettering import shortened

MOST_PANELS = 6
_LEVELS = np.array([0.001, 0.025, 0.25, 0.5, 0.75, 0.975, 0.999])


@dataclass(frozen=True, eq=False)
class Variable:
    """What is known of one variable. ``draws`` and ``uniforms`` lead with (chain, draw)."""

    name: str
    shape: Shape
    labels: list[str]
    exact: Distribution | None = None
    prior: Distribution | None = None
    draws: Array | None = None
    uniforms: Array | None = None
    #: Where the reference is other chains, the effective sample size of each element in them.
    reference_ess: Array | None = None
    #: The marginal that the model implies, where ``exact`` is a claim.
    implied: Distribution | None = None
    #: Where the values are rows of a series: what they are times of, and each row's time.
    times: tuple[str, Array] | None = None

    @cached_property
    def distances(self) -> Array:
        """For each element, roughly the largest gap between the draws' CDF and the exact one."""
        if self.uniforms is None:
            return np.zeros(len(self.labels))
        flat = self.uniforms.reshape(-1, len(self.labels))
        return np.max([np.abs((flat <= p).mean(axis=0) - p) for p in np.linspace(0.05, 0.95, 10)], axis=0)


@dataclass(frozen=True, eq=False)
class Element:
    """One number of a variable, at ``index`` in flat order."""

    variable: Variable
    index: int
    #: The label as drawn, which differs from those of the elements drawn with it.
    short: str = ""

    @property
    def label(self) -> str:
        return self.variable.labels[self.index]

    def _own(self, array: Array | None) -> Array | None:
        if array is None:
            return None
        at: Any = (..., *np.unravel_index(self.index, self.variable.shape))
        return np.asarray(array[at], dtype=float)

    @cached_property
    def draws(self) -> Array | None:
        """The draws, as (chain, draw)."""
        return self._own(self.variable.draws)

    @property
    def uniforms(self) -> Array | None:
        """The draws pushed through the exact CDF, as (chain, draw)."""
        return self._own(self.variable.uniforms)

    @property
    def discrete(self) -> bool:
        exact, draws = self.variable.exact, self.variable.draws
        if isinstance(exact, Empirical):
            draws = exact.draws
        elif exact is not None:
            return exact.discrete
        return draws is not None and draws.dtype.kind in "iub"

    @cached_property
    def grid(self) -> Array | None:
        """The possible values, where they are listed and are not all whole numbers."""
        exact = self.variable.exact
        if isinstance(exact, ProbabilityTable) and len(exact.values) > 1 and (exact.values % 1).any():
            return exact.values
        return None

    @property
    def reference_size(self) -> float:
        """How many draws the exact marginal was estimated from: infinitely many, if it is known."""
        exact = self.variable.exact
        if self.variable.reference_ess is not None:
            return float(self.variable.reference_ess[self.index])
        return len(exact.draws) if isinstance(exact, Empirical) else np.inf

    def evaluate(self, distribution: Distribution, method: str, points: Array) -> Array:
        """Return this element's "cdf" or "ppf" at ``points``."""
        shape = self.variable.shape
        with np.errstate(all="ignore"):
            values = getattr(distribution, method)(points.reshape(-1, *[1] * len(shape)))
        own: Any = self._own(np.broadcast_to(values, (len(points), *shape)))
        return own

    @cached_property
    def _quantiles(self) -> Array:
        """One row of quantiles for each known distribution, and one for the draws."""
        rows = []
        for known in (self.variable.exact, self.variable.implied):
            if known is not None:
                rows.append(self.evaluate(known, "ppf", _LEVELS))
        if self.draws is not None and (finite := self.draws[np.isfinite(self.draws)]).size:
            # The outermost few draws would set the range by chance.
            rows.append(np.quantile(finite, np.clip(_LEVELS, 0.005, 0.995), method="nearest"))
        return np.clip(np.nan_to_num(rows or [np.zeros_like(_LEVELS)]), -1e300, 1e300)

    @cached_property
    def window(self) -> tuple[AxisScale, float, float]:
        """The scale that suits this element, and the lowest and highest values worth showing."""
        if self.grid is not None:
            low, high = 1.5 * self.grid[[0, -1]] - 0.5 * self.grid[[1, -2]]
            return AxisScale.over(low, high), low, high
        first, lower, left, middle, right, upper, last = self._quantiles.T
        skewed = (upper[0] - middle[0]) > 8 * (middle[0] - lower[0]) and upper[0] > 12 * middle[0]
        if skewed and lower.min() > 0 and not self.discrete:
            return (
                AxisScale(log=True),
                np.maximum(first, lower * 1e-3).min(),
                np.minimum(last, upper * 1e3).max(),
            )
        if not self.discrete:
            # Far tails would squeeze the bulk into one bin.
            reach = np.maximum(6 * (right - left), (upper - lower) / 100)
            first = np.maximum(first, np.minimum(left - reach, np.maximum(lower, middle - 4 * reach)))
            last = np.minimum(last, np.maximum(right + reach, np.minimum(upper, middle + 4 * reach)))
            first, last = np.where(reach > 0, (first, last), (lower, upper))
        low, high = float(first.min()), float(last.max())
        if self.discrete:
            low, high = np.floor(low) - 1, np.ceil(high) + 1
        elif high - low <= (blur := 1000 * np.spacing(max(abs(low), abs(high)))):
            margin = blur if high > low else max(abs(low) / 100, blur) if low else 1.0
            low, high = low - margin, high + margin
        return AxisScale.over(low, high), low, high


def variables_of(exact: Joint | None, prior: Joint | None, result: Result | None) -> Iterator[Variable]:
    """Yield every variable that has a known marginal or draws."""
    groups: Mapping[str, Any] = {} if result is None or result.fit is None else result.fit.children
    sampled = groups["posterior"].data_vars if "posterior" in groups else {}
    uniforms = result.draws_test.uniforms if result is not None and result.draws_test else {}
    implied: dict[str, Distribution] = {}
    if result is not None:
        implied = {n: x for n, x in result.correction.items() if not result.correction_given.get(n)}
        implied |= result.implied or {}
    columns = result.table.columns if result is not None and result.table else {}
    ess = dict(zip(columns.get("variable", ()), columns.get("reference_ess", ()), strict=False))
    for name in sampled if exact is None else dict.fromkeys([*exact.names, *exact]):
        marginal = exact[name] if exact is not None and name in exact else None
        draws = sampled[name].transpose("chain", "draw", ...).to_numpy() if name in sampled else None
        if draws is not None and draws.size:
            shape = draws.shape[2:]
        elif marginal is not None:
            draws, shape = None, marginal.shape
        else:
            continue
        labels = (Joint({}) if exact is None else exact).element_names(name, shape)
        yield Variable(
            name,
            shape,
            labels,
            marginal,
            prior[name] if prior is not None and name in prior else None,
            draws,
            uniforms.get(name),
            np.array([ess.get(label, np.inf) for label in labels]) if ess else None,
            implied.get(name),
            _times(exact, name),
        )


def _times(exact: Joint | None, name: str) -> tuple[str, Array] | None:
    model: Any = getattr(exact, "model", None)
    if name != "change_index" or getattr(model, "time", None) is None:
        return None
    return f"first {model.called('time')} after the change", model.time


def together(elements: list[Element]) -> list[Element]:
    """Return ``elements`` with short labels that tell them apart."""
    labels = shortened((element.label for element in elements), 28)
    return [replace(element, short=label) for element, label in zip(elements, labels, strict=True)]


def choose(variables: list[Variable], blamed: list[str]) -> list[Element]:
    """Return the elements that get a panel, in the order of the model.

    Elements named in ``blamed`` come first. The variables then take turns, each offering the element
    whose draws are furthest from the exact distribution.
    """
    offers = [
        (variable.labels[index] not in blamed, turn, variable.name not in blamed, place, int(index))
        for place, variable in enumerate(variables)
        for turn, index in enumerate(np.argsort(-variable.distances, kind="stable"))
    ]
    # Past a few, more elements of a long vector show nothing new.
    if len(offers) > MOST_PANELS:
        offers = [offer for offer in offers if not offer[0] or offer[1] < (2 if len(variables) > 1 else 4)]
    chosen = sorted(offer[3:] for offer in sorted(offers)[:MOST_PANELS])
    return together([Element(variables[place], index) for place, index in chosen])
