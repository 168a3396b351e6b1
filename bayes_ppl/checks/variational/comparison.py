"""One factor beside its optimum: the error, the noise in it, and how to say and draw them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayes_ppl.checks.claims.functions import Conditional
from bayes_ppl.checks.conditionals.restricted import element_label
from bayes_ppl.checks.correction import contrast, implied_by
from bayes_ppl.checks.result import Verdict
from bayes_ppl.checks.variational import optimum
from bayes_ppl.checks.variational.factors import Factor
from bayes_ppl.checks.variational.result import Curve, density_of, grid
from bayes_ppl.checks.variational.rules import Expectations
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.protocols import LogDensity

#: The chance that Monte Carlo error alone gives "disagree".
_ALPHA = 1e-4
#: A smaller error may be that of a run that was stopped early.
SMALL = 0.02
#: With less noise than this, no parameter seems to differ that does not.
_EXACT = 1e-9


@dataclass(frozen=True)
class Estimate:
    """Errors, the noise in each, and the multiple of that noise which chance will not reach."""

    error: Array
    noise: Array
    margin: float

    @classmethod
    def of(cls, error: Array, replicates: Array, rounding: Array | float, sampled: bool) -> Estimate:
        """``replicates`` has an axis of them, one of coordinates, and one for each error."""
        noise = np.sqrt(replicates.var(axis=0, ddof=1).sum(axis=0) / len(replicates)) + rounding
        return cls(
            error,
            noise,
            float(-special.stdtrit(len(replicates) - 1, _ALPHA / 2 / error.size)) if sampled else 10.0,
        )

    def wrong(self, tolerance: float) -> Array:
        return self.error > tolerance + self.margin * self.noise

    def verdict(self, tolerance: float) -> Verdict:
        if self.wrong(tolerance).any():
            return "disagree"
        return "agree" if (self.error + 4 * self.noise <= tolerance).all() else "inconclusive"


@dataclass(eq=False)
class Comparison:
    """One factor and its optimum, by each replicate of the expectation."""

    factor: Factor
    nodes: optimum.Nodes
    expected: list[Array] = field(default_factory=list)
    rounding: Array | float = 0.0
    #: The optimum by the last replicate.
    density: optimum.Optimum = field(init=False)
    sampled: bool = False

    def add(self, expectations: Expectations) -> None:
        self.density = own = optimum.Optimum(expectations, self.factor, len(self.nodes.claim))
        found, terms = own.by_part(self.nodes.points, np.arange(own.parts))
        self.expected.append(found)
        self.rounding = own.epsilon * (terms * self.nodes.weights).sum(axis=0) / 4
        self.sampled |= own.siblings.sampled or own.others.sampled

    @property
    def mean(self) -> Array:
        return np.mean(self.expected, axis=0)

    def estimate(self) -> Estimate:
        error = np.linalg.norm(optimum.gaps(self.nodes, self.mean), axis=0)
        left_out = np.all([optimum.left_out(self.nodes, each) for each in self.expected], axis=0).any(axis=0)
        left_out |= optimum.far_modes(self.factor, self.nodes, self.density, self.expected[-1], error < SMALL)
        # An optimum that is well away, or much wider, has density out there too, and that says more.
        error[left_out & (error < SMALL)] = np.inf
        gaps = np.array([optimum.gaps(self.nodes, each) for each in self.expected])
        return Estimate.of(error, gaps, self.rounding, self.sampled)


def _label(density: LogDensity, factor: Factor, part: int) -> str:
    index = tuple(map(int, np.unravel_index(part, factor.parts)))
    return element_label(density, factor.name, index) if index else factor.name


def explain(
    found: Comparison, estimate: Estimate, tolerance: float
) -> tuple[list[str], dict[str, Distribution]]:
    """Return sentences on a wrong factor, and each part of its optimum that differs and is of a known family.

    A variable that is linked to earlier ones is compared at their medians.
    """
    errors = np.where(estimate.wrong(tolerance), estimate.error, 0)
    factor, error, others = found.factor, errors.max(), np.count_nonzero(errors) - 1
    if np.isinf(error):
        how = "leaves out values that its optimum allows"
    else:
        how = f"is {f'{error:.3g} sd' if error < 1 else 'far'} from its optimum"
    more = f" Also off: {others:,} more of {factor.name}." if others else ""
    lines = [f"The factor of {_label(found.density, factor, int(np.argmax(errors)))} {how}.{more}"]
    centre, correction = found.density.siblings.points, {}
    for place, name in enumerate(() if factor.whole else factor.names):
        given = {earlier: centre[earlier][0] for earlier in factor.names[:place]}
        if implied := implied_by(found.density, name, given):
            labels = factor.claim.element_names(name, implied.shape)
            own = factor.claim.factors[name]
            claimed = (
                own.at({n: given[n] for n in own.arguments})
                if isinstance(own, Conditional)
                else factor.claim.given(name, centre)
            )
            if said := contrast(name, claimed, implied, given, labels):
                lines += [said[0].replace("The model implies", "The optimum is", 1), *said[1:]]
                correction[name] = implied
    if not correction:
        lines.append("No known family was found for it. To judge a fixed form, use check_approximation.")
    elif estimate.noise.max() > _EXACT:
        lines.append(f"That optimum is itself uncertain, by about {estimate.noise.max():.1g} sd.")
    return lines, correction


def curve(found: Comparison, estimate: Estimate, implied: Distribution | None) -> Curve | None:
    """Return the densities of the worst element and of its optimum, if it is a number."""
    factor, part = found.factor, int(np.argmax(np.nan_to_num(estimate.error)))
    if not (own := factor.distribution) or own.event_ndim:
        return None
    x = grid([(each, part) for each in (own, implied) if each], own.discrete)
    points = np.broadcast_to(x.reshape(-1, *[1] * len(own.shape)), (len(x), *own.shape))
    best = special.softmax(found.density.by_part({factor.name: points}, np.array([part]))[0, :, 0])
    best /= 1 if own.discrete else np.trapezoid(best, x)
    return Curve(_label(found.density, factor, part), x, density_of(own, x, part), best, own.discrete)
