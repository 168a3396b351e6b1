"""Claimed marginals against those that ``derive`` finds."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from bayes_ppl.checks.claims.tails import bound, far_points, log_marginal, with_variable
from bayes_ppl.checks.correction import condition, numbers
from bayes_ppl.checks.identity.slices import LEVELS, misfit, ruled_out
from bayes_ppl.checks.result import Fault
from bayes_ppl.checks.verdict import Finding
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError, generator
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import Table
from bayes_ppl.derivation.posterior import DerivedPosterior
from bayes_ppl.distributions.empirical import Empirical
from bayes_ppl.distributions.families import is_family

#: The levels of the claim's quantiles at which the two CDFs are compared.
_GRID = special.expit(np.linspace(-16, 16, 65))
#: No CDF or log density is faulted for less than this, and none is passed if this much could be hidden.
_FLOOR, _COARSEST = 1e-8, 1e-3
#: A Normal's CDF moves by this much for each sd that it is shifted.
_PEAK = 0.4
#: Central quantiles that are off by this many times less than the CDF, in sds, do not explain it.
_CENTRAL = 10
#: Densities are compared at this many draws from a pool if a CDF is not enough, and in so many elements.
_DRAWS, _POOL, _MOST_ELEMENTS = 8, 2000, 3
#: A density this far below the usual one, in logs, may have underflowed on either side.
_NEGLIGIBLE = 500
#: Our own numerical marginals, which may be claimed too, have no accurate density far out.
_NUMERICAL = ("bayes_ppl.derivation", "bayes_ppl.models", "bayes_ppl.distributions.piecewise")


def require_known(density: LogDensity, claim: Joint, names: Sequence[str]) -> None:
    """Refuse marginals of what the model does not have, or has in another shape."""
    shapes = {**density.shapes, **density.deterministics}
    for name in names:
        if name not in shapes:
            raise InputError(
                f"a marginal must be of a free variable or a Deterministic ({', '.join(shapes):.200}); "
                f"got {name}. For a posterior predictive, give the model a variable that is not observed."
            )
        if claim.shapes[name] != shapes[name]:
            raise InputError(
                f"the claim for {name} must have the shape {shapes[name]} that it has in the model; got "
                f"{claim.shapes[name]}."
            )


@dataclasses.dataclass
class _Comparison:
    """Gathers what is found of each claimed marginal."""

    truth: DerivedPosterior
    claim: Joint
    #: No CDF is passed if a difference of this size could be hidden.
    coarsest: float
    faults: list[Fault] = dataclasses.field(default_factory=list)
    doubts: list[str] = dataclasses.field(default_factory=list)
    checked: list[str] = dataclasses.field(default_factory=list)
    not_checked: list[str] = dataclasses.field(default_factory=list)
    rows: list[Array] = dataclasses.field(default_factory=list)
    labels: list[str] = dataclasses.field(default_factory=list)

    def add(self, name: str) -> None:
        claim, before = self.claim, len(self.faults)
        factor = claim.given(name, claim.draw(1, generator(0))) if name in claim.factors else claim[name]
        if name in self.truth.density.shapes and factor.discrete != (name in self.truth.density.discrete):
            kinds = ("continuous", "discrete")[:: 1 if factor.discrete else -1]
            self.faults.append(
                Fault(name, "support", f"{name} is {kinds[0]} in the model, but {kinds[1]} in the claim.")
            )
            return
        claimed, true = claim[name].marginal(), self.truth[name].marginal()
        error = self._cdfs(name, claimed, true, getattr(factor, "rounding", 0.0))
        if len(self.faults) > before:
            return
        if isinstance(claimed, Empirical) or factor.event_ndim:
            self._at_draws(name, factor.event_ndim)
            return
        if error > self.coarsest:
            self.doubts.append(
                f"{name} matches, but its derived CDF is good only to {error:.1e}. "
                "Pass a tolerance to accept that."
            )
            return
        self.checked.append(f"the CDF of {name}, to {error:.0e}")
        self._tails(name, claimed, true, getattr(factor, "rounding", 0.0))

    def _cdfs(self, name: str, claimed: Distribution, true: Distribution, rounding: float) -> float:
        """Note each element whose CDFs differ, and return the difference that is allowed."""
        shape, labels = self.claim.shapes[name], self.claim.element_names(name, self.claim.shapes[name])

        def flat(values: Array, rows: int) -> Array:
            return np.broadcast_to(values, (rows, *shape)).reshape(rows, -1)

        def quantiles(side: Distribution, levels: Array) -> Array:
            return side.ppf(levels.reshape(-1, *[1] * len(shape))) + np.zeros(shape)

        own, right = quantiles(claimed, LEVELS), quantiles(true, LEVELS)
        x = np.concatenate([quantiles(claimed, _GRID), right])
        gaps = flat(np.abs(claimed.cdf(x) - true.cdf(x)), len(x)).max(axis=0)
        # By the DKW inequality, a CDF from draws is this close but for one time in 30 million.
        sampled = 3 / math.sqrt(len(claimed.draws)) if isinstance(claimed, Empirical) else 0
        allowed = float(np.max(self.truth.error_of(name))) + sampled + _FLOOR + 16 * rounding
        own, right = flat(own, len(LEVELS)), flat(right, len(LEVELS))
        for at in np.argsort(-gaps)[: np.count_nonzero(gaps > 2 * allowed)]:
            if claimed.discrete or not right[3, at] > right[1, at]:
                fault = Fault(labels[at], "shape", f"{labels[at]} has the wrong probabilities.")
            elif (
                np.abs(own[:, at] - right[:, at]).max() < gaps[at] * (right[3, at] - right[1, at]) / _CENTRAL
            ):
                fault = Fault(
                    labels[at], "shape", f"{labels[at]} is right in the middle, but has the wrong tails."
                )
            else:
                fault = misfit(labels[at], right[:, at], own[:, at])
            self.faults.append(
                dataclasses.replace(fault, message=f"{fault.message} Its CDF is off by {gaps[at]:.2g}.")
            )
        if np.isnan(gaps).any():
            self.doubts.append(f"The CDF of {name} is NaN at some of its own quantiles.")
        moments = (claimed.mean(), true.mean(), claimed.std(), true.std())
        self.rows.append(np.array([*(flat(each, 1)[0] for each in moments), gaps]))
        self.labels += labels
        return 2 * allowed

    def _tails(self, name: str, claimed: Distribution, true: Distribution, rounding: float) -> None:
        shape, exact = claimed.shape, is_family(true)
        holdable = name in self.truth.density.shapes and name not in self.truth.density.multivariate
        if not (exact or holdable) or type(claimed).__module__.startswith(_NUMERICAL):
            self.not_checked.append(f"the tails of {name}, beyond that")
            return
        size, points = math.prod(shape), far_points(claimed, true)
        usual: Array = np.ravel(claimed.logpdf(claimed.ppf(0.5) + np.zeros(shape)))
        own, right = claimed.logpdf(points), true.logpdf(points) if exact else np.full(points.shape, np.nan)
        points, own, right = (x.reshape(len(x), size) for x in (points, own, right))
        chosen = range(size) if exact else np.unique(np.linspace(0, size - 1, _MOST_ELEMENTS).astype(int))
        missed = len(chosen) < size
        for at in chosen:
            for row in np.flatnonzero(
                np.isfinite(points[:, at]) & ~np.isnan(own[:, at]) & (own[:, at] < np.inf)
            ):
                value, error = right[row, at], bound(self.truth)
                if not exact:
                    point = np.where(np.arange(size) == at, points[row, at], np.nan).reshape(shape)
                    value, error = log_marginal(self.truth, {name: point})
                missed |= math.isnan(value)
                error = (error + 16 * rounding) * (1 + abs(usual[at] - max(own[row, at], value)))
                if not math.isnan(value) and _differs(own[row, at], value, error, float(usual[at])):
                    label = self.labels[len(self.labels) - size + at]
                    self.faults.append(_in_tail(label, points[row, at], own[row, at], value))
                    break
        if missed:
            self.not_checked.append(f"some of the far tails of {name}")
        else:
            self.checked.append(f"the density of {name} far into its tails")

    def _at_draws(self, name: str, event_ndim: int) -> None:
        """Compare the density of one independent part of a variable at a time, given its parents."""
        claim, shape = self.claim, self.claim.shapes[name]
        parents = claim.parents(name) if name in claim.factors else ()
        subject = name + (f" given {', '.join(parents)}" if parents else "")
        true = self.truth[name] if event_ndim else self.truth[name].marginal()
        named = not parents and is_family(true) and true.event_ndim == event_ndim
        worst = 0.0 if named or {name, *parents} <= set(self.truth.density.shapes) else math.inf
        draws = claim.draw(_POOL, generator(0))
        factor = claim.given(name, draws) if name in claim.factors else claim[name]
        own = np.reshape(factor.logpdf(draws[name]), (_POOL, -1))
        parts = np.arange(math.prod(shape)).reshape(shape) // (math.prod(shape) // own.shape[1])
        # Some draws as they come, and the two least likely.
        for turn, rank in enumerate([*[None] * _DRAWS, 0, 1] if worst == 0 else []):
            part = turn * own.shape[1] // (_DRAWS + 2)
            row = turn if rank is None else np.argsort(own[:, part])[rank]
            given, x = {parent: draws[parent][row] for parent in parents}, draws[name][row]
            if named:
                value, error = np.ravel(true.logpdf(x))[part], bound(self.truth)
            else:
                value, error = log_marginal(self.truth, {**given, name: np.where(parts == part, x, np.nan)})
                below, more = log_marginal(self.truth, given) if given else (0.0, 0.0)
                value, error = value - below, error + more
            usual = float(np.median(own[:, part]))
            error += 16 * getattr(claim, "rounding", 0.0) * (1 + abs(own[row, part] - usual))
            worst = max(worst, math.inf if math.isnan(value) else error)
            if not math.isnan(value) and _differs(own[row, part], value, error, usual):
                message = (
                    f"The density of {name} is wrong at {numbers(np.squeeze(x[parts == part]))}"
                    f"{condition(given)}: its log is {own[row, part]:.6g}, not {value:.6g}."
                )
                self.faults.append(Fault(name, "dependence" if parents or event_ndim else "shape", message))
                return
        if worst > 10 * _COARSEST:
            self.doubts.append(
                f"The CDFs of {name} match, but the density of {subject} could not be derived."
            )
        else:
            self.checked.append(f"the density of {subject}, at {_DRAWS + 2} of its draws")
            self.not_checked.append(f"the far tails of {name}")


def _differs(own: float, right: float, error: float, usual: float) -> bool:
    if own == right or max(own, right) < usual - _NEGLIGIBLE:
        return False
    return abs(own - right) > 2 * error + 100 * _FLOOR * (1 + abs(max(own, right) - usual))


def _in_tail(label: str, x: float, own: float, right: float) -> Fault:
    if np.isfinite([own, right]).all():
        both = f"its log density is {own:.6g}, and the model implies {right:.6g}"
        return Fault(label, "shape", f"{label} has the wrong tails: at {x:.6g} {both}.")
    return ruled_out(label, x, by_claim=own < right)


@np.errstate(all="ignore")
def by_derivation(
    truth: DerivedPosterior, claim: Joint, names: Sequence[str], tolerance: float | None
) -> Finding:
    """Hold the marginals of ``names`` against those that were derived, to within any ``tolerance`` in sds."""
    found = _Comparison(truth, claim, _COARSEST if tolerance is None else _PEAK * tolerance)
    for name in names:
        found.truth = (
            with_variable(truth, name) if not (name in claim.factors and claim.parents(name)) else truth
        )
        found.add(name)
    columns = np.concatenate(found.rows or [np.zeros((5, 0))], axis=1)
    titles = ("claimed_mean", "implied_mean", "claimed_sd", "implied_sd", "cdf_gap")
    table = Table(
        {"variable": found.labels, **dict(zip(titles, columns, strict=True))},
        ["cdf_gap is the largest difference between the claimed CDF and the one that the model implies."],
        "implied_sd",
        titles[:2],
    )
    source = f"The model was solved by {truth.method}"
    passed = not found.faults and not found.doubts
    note = (
        f"{source}, and the claimed CDFs are within {columns[-1].max():.1e} of its own."
        if passed
        else f"{source}."
    )
    own = Joint({name: truth[name].marginal() for name in names}, dims=truth.dims, coords=truth.coords)
    checked = found.checked or [f"the marginals of {', '.join(names)}"]
    return Finding(
        found.faults,
        found.doubts,
        [note],
        checked,
        found.not_checked,
        {"marginal_table": table, "implied": own},
    )
