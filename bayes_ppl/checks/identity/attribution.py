"""When the identity fails: which variables are off, in which elements, and how.

Moving a variable whose factor is right leaves the residual as it was, once the factors after it are right
too. So the variables are tried last first, and then each independent part of one that is wrong: an
element, or a whole vector or matrix.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_ppl.checks.claims.markov import Chain
from bayes_ppl.checks.identity import blocks, parameters
from bayes_ppl.checks.identity.parameters import MOST_FAULTS
from bayes_ppl.checks.identity.parts import Variable, alternatives
from bayes_ppl.checks.identity.residual import Baseline, Evaluation, Residuals, stack, take
from bayes_ppl.checks.identity.slices import MOST_SLICES, Line, follow, ruled_out
from bayes_ppl.checks.identity.underflow import failures
from bayes_ppl.checks.result import Fault, Kind, Slice
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values


@np.errstate(all="ignore")
def attribute(
    residuals: Residuals, baseline: Baseline, evaluated: Evaluation, failing: Array, centre: Values
) -> tuple[tuple[Fault, ...], tuple[Slice, ...]]:
    """Return the faults that explain the ``failing`` points, and slices through the first few."""
    mismatched, rows = baseline.mismatched(evaluated), np.flatnonzero(failing)
    excess = np.abs(evaluated.residual - baseline.residual) / baseline.tolerance(evaluated)
    # The most plausible points that fail are the most telling, and those that fail most are the clearest.
    plausible = rows[np.lexsort((-baseline.plausibility(evaluated)[rows], ~mismatched[rows]))]
    clear = rows[np.argsort(-np.where(mismatched, 0, excess)[rows])]
    shown = take(evaluated.points, list(dict.fromkeys([*plausible[:4], *clear[:4]])))

    # A fault that barely shows against the usual residual may not show against that of any one point.
    for leeway in (baseline, replace(baseline, rounding=baseline.rounding / 4, noise=baseline.noise / 4)):
        report, explained = _Report(leeway), set[str]()
        anchors = _anchors(residuals, leeway, shown, centre)
        for name in reversed(residuals.claim.names):
            if name in anchors and name not in explained:
                variable = Variable(residuals, leeway, name, anchors[name], shown[name])
                explained |= {*variable.parents, *report.add(variable)}
        if faults := report.faults():
            return faults, tuple(piece for own in reversed(report.slices) for piece in own)[:MOST_SLICES]
    # A value may be possible only together with unusual values of the later variables.
    claim, point = residuals.claim, take(shown, [0])
    for name in claim.factors if mismatched[rows].any() else ():
        if np.any(claim.given(name, point).logpdf(point[name]) == -np.inf):
            return (ruled_out(name, point[name][0], by_claim=True),), ()
    names = ", ".join(claim.names)
    kind: Kind = "support" if mismatched[rows].any() else "shape"
    message = f"The claim has the wrong {kind} where several of {names} are unusual together."
    return (Fault(names, kind, message),), ()


def _anchors(residuals: Residuals, baseline: Baseline, shown: Values, centre: Values) -> dict[str, Values]:
    """Return, for each variable that moves the residual, a point from which moving it alone does so.

    That is ``centre`` if possible. A factor that is wrong only for some values of its parents needs those.
    """
    names, size = residuals.claim.names, len(next(iter(shown.values())))
    still = take(centre, np.zeros(size, dtype=int))
    tried = []
    for name in names:
        other = alternatives(residuals, name, centre, residuals.bulk[name])[:2]
        values = np.concatenate([shown[name], other.reshape(2, *shown[name].shape[1:])])
        tried.append({**take(centre, np.zeros(len(values), dtype=int)), name: values})
    moved = residuals.evaluate(stack(*tried))
    found = failures(residuals, baseline.about(residuals.evaluate(centre)), moved, centre)
    anchors = {
        name: centre for name, row in zip(names, found.reshape(len(names), -1), strict=True) if row.any()
    }
    if rest := [name for name in names if name not in anchors and residuals.parents(name)]:
        ends = residuals.evaluate(shown)
        starts = residuals.evaluate(stack(*({**shown, name: still[name]} for name in rest)))
        gaps = np.abs(starts.residual.reshape(-1, size) - ends.residual)
        allowed = baseline.tolerance(starts).reshape(-1, size) + baseline.tolerance(ends)
        bent = starts.usable.reshape(-1, size) & (
            (ends.usable & (gaps > allowed)) | baseline.mismatched(ends)
        )
        for index in np.flatnonzero(bent.any(axis=1)):
            anchors[rest[index]] = take(starts.points, [int(index) * size + int(np.argmax(bent[index]))])
    return anchors


@dataclass
class _Report:
    """The faults found so far, in a list for each variable. Past the first few, parts are only named."""

    baseline: Baseline
    found: list[list[Fault]] = field(default_factory=list)
    slices: list[list[Slice]] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    complete: bool = True

    def faults(self) -> tuple[Fault, ...]:
        faults = [fault for own in reversed(self.found) for fault in own]
        if self.named and faults:
            names, kind = ", ".join(self.named), Counter(fault.kind for fault in faults).most_common(1)[0][0]
            more = "" if self.complete else " Not all other elements were tried."
            faults.append(Fault(names, kind, f"Also wrong ({len(self.named)} more): {names}.{more}"))
        return tuple(faults)

    def add(self, variable: Variable) -> list[str]:
        """Record the faults of ``variable``, and return the variables on which it should have depended."""
        self.found.append([])
        self.slices.append([])
        room = MOST_FAULTS - sum(map(len, self.found))
        if room <= 0 and variable.parts == 1:
            self.named.insert(0, variable.name)
            return []
        parts, values, complete = variable.wrong_parts()
        self.complete &= complete
        partners, outside, inside = variable.dependence(parts, values)
        if outside.any():
            label = variable.label(parts[outside])
            message = f"{label} depends on {', '.join(partners)} in the model, but not in the claim."
            self._keep(Fault(label, "dependence", message), variable, values[outside][0])
        if inside.any():
            label, noun = variable.label(parts[inside]), "rows" if variable.event else "elements"
            which = f"The {noun} of {label}" if label == variable.name else label
            message = f"{which} depend on each other in the model, but not in the claim."
            self._keep(Fault(label, "dependence", message), variable, values[inside][0])
            block = None if outside.any() else blocks.of_independent_elements(variable)
            if block and (located := parameters.wrong_marginals(block)):
                self.found[-1] += [fault for fault, _ in located]
                return []
        alone = np.flatnonzero(~outside & ~inside)
        # A long list of like sentences is not read, so a few stand for the rest.
        detailed = alone[: max(0, room if len(alone) <= room else min(room, MOST_SLICES))]
        for index in detailed:
            if variable.event:
                self._add_block(variable, parts[index], values[index])
            else:
                self._add_line(variable, values[index])
        self.named[:0] = [variable.label([part]) for part in parts[alone[len(detailed) :]]]
        return partners

    def _follow(self, variable: Variable, value: Array, held: bool) -> tuple[Fault, Slice]:
        line = Line.towards(variable.residuals, variable.name, variable.anchor, value)
        return follow(self.baseline, line, float(value[line.element]), held=held)

    def _keep(self, fault: Fault, variable: Variable, value: Array) -> None:
        self.found[-1].append(fault)
        if len(self.slices[-1]) < MOST_SLICES:
            self.slices[-1].append(self._follow(variable, value, True)[1])

    def _add_line(self, variable: Variable, value: Array) -> None:
        fault, piece = self._follow(variable, value, bool(variable.parents) or variable.factor is None)
        self.found[-1].append(fault)
        self.slices[-1].append(piece)

    def _add_block(self, variable: Variable, part: int, value: Array) -> None:
        if isinstance(variable.factor, Chain) and self._add_step(variable, variable.factor):
            return
        block = blocks.of_part(variable, part)
        if block and (located := parameters.wrong_parameters(block)):
            self.found[-1] += [fault for fault, _ in located]
            # No line along which counts keep their total singles out one of them.
            for _, element in located[: 0 if block.discrete else MOST_SLICES - len(self.slices[-1])]:
                line, shown = blocks.line_through(variable, part, block, element)
                self.slices[-1].append(follow(self.baseline, line, shown, held=True)[1])
            return
        free = block and block.ellipse and block.ellipse[1].shape[1] == len(block.labels)
        if free and self._add_elements(variable, part):
            return
        fault, piece = self._follow(variable, value, True)
        label = variable.label([part])
        message = f"{label} is wrong. Along one line through it, {fault.message}"
        self.found[-1].append(Fault(label, fault.kind, message))
        self.slices[-1].append(piece)

    def _add_step(self, variable: Variable, chain: Chain) -> bool:
        """Name the last wrong step of a chain. It also moves the residual along the element before it."""
        single = variable.by_element()
        parts, values, _ = single.wrong_parts()
        if not len(parts):
            return False
        width = len(variable.labels) // len(chain.order)
        last = int(np.argmax(np.argsort(chain.order)[parts // width]))
        fault, piece = self._follow(single, values[last], True)
        message = f"{fault.message} It is the last step of the chain that is wrong"
        message += "; earlier ones may be too." if len(set(parts // width)) > 2 else "."
        self.found[-1].append(replace(fault, message=message))
        self.slices[-1].append(piece)
        return True

    def _add_elements(self, variable: Variable, part: int) -> bool:
        """Say in which elements the model departs from the family of a claimed Normal or t."""
        single = variable.by_element()
        parts, values, _ = single.wrong_parts(variable.elements([part]))
        followed = [self._follow(single, value, True) for value in values[:MOST_SLICES]]
        self.slices[-1] += [piece for _, piece in followed]
        if followed and all(fault.kind == "support" for fault, _ in followed):
            self.found[-1] += [fault for fault, _ in followed]
            self.named[:0] = [single.label([element]) for element in parts[MOST_SLICES:]]
        elif followed:
            label = single.label(parts)
            message = f"{label} has the wrong shape: in the model, no multivariate Normal or t fits it."
            self.found[-1].append(Fault(label, "shape", message))
        return bool(followed)
