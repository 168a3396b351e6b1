"""From the evidence to a verdict, with its reasons in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ppl.checks.kernel.evidence import ERRORS, Evidence
from bayes_ppl.checks.kernel.pairs import RULED_OUT, Pairs
from bayes_ppl.checks.kernel.result import KernelCheck
from bayes_ppl.checks.kernel.source import Source
from bayes_ppl.checks.kernel.updates import SWEEP, WHOLE, spoken
from bayes_ppl.checks.result import Fault
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table

_MOST_NAMED, _MOST_FAULTS = 8, 3
#: Fewer exits from the support than about three may be underflow, as when a Beta draw rounds to 1.
_CHANCE_EXITS = 1.7


def judge(history: Sequence[Evidence], pairs: Pairs, blind: bool) -> KernelCheck:
    """Return the verdict on the last of ``history``; ``blind`` says that the step ignores its data."""
    found, source = history[-1], pairs.statistics.source
    tally, plan, names = found.tally, found.plan, [update.name for update in pairs.updates]
    # The whole step is blamed only if none of its parts is.
    wrong = np.flatnonzero(found.wrong[:-1] if found.wrong[:-1].any() else found.wrong).tolist()
    faults = {row: _faults(found, pairs, row) for row in sorted(wrong, key=lambda row: -found.largest[row])}
    reasons = [fault.message for each in faults.values() for fault in each]
    errors = {f"{spoken(names[u])} {text}": n for (u, text), n in tally.errors.most_common()}
    doubts = [] if faults else _doubts(found, pairs, blind)
    reasons += _hints(found, pairs, blind) if faults else doubts
    bound, p_value = float(found.bounds[-1]), float(found.p_value(found.largest.max()))
    tested = (
        f"Over {tally.steps:,} steps and {found.tests:,} tests, the p-value is "
        f"{f'{p_value:.2g}' if p_value >= 1e-300 else 'below 1e-300'}. "
        f"A correct kernel is rejected at most {100 * plan.level:g}% of the time."
    )
    reasons += [tested] if tally.squares.any() else []
    if not faults and not doubts:
        reasons.insert(
            0,
            f"Any bias in the tested means is below {bound:.2g} sd (estimate plus {ERRORS} standard errors, "
            f"allowing for the size of the moves; tolerance {plan.tolerance:g}).",
        )
    reasons += [f"In {n:,} of the draws, {text}." for text, n in list(errors.items())[:_MOST_FAULTS]]
    if tally.lost:
        reasons.append(f"{tally.lost:,} draws from the prior were beyond the range of floating point.")
    covered = plan.scope & ~found.slow & (tally.moves[-1] > 0)
    left = pairs.statistics.scores.varies[: len(covered)] & ~covered
    checked = [f"the moves of {_listed(source, covered)}"] if covered.any() else []
    checked += [f"{len(names) - 1} updates, alone and in turn"] if len(names) > 1 else []
    if used := tally.steps - tally.failed[-1]:
        checked.append(f"{used:,} data sets simulated from the prior")
    unpaired = pairs.statistics.unpaired
    return KernelCheck(
        verdict="disagree" if faults else "inconclusive" if doubts else "agree",
        reasons=tuple(reasons),
        faults=tuple(fault for each in faults.values() for fault in each),
        wrong=tuple(names[row] for row in faults if names[row] not in (SWEEP, WHOLE)),
        checked=tuple(checked),
        not_checked=(
            *([f"any update of {_listed(source, left)}"] if left.any() else []),
            *([f"the {tally.failed.max():,} draws that failed"] if tally.failed.any() else []),
            *([] if pairs.statistics.links_data else ["dependence on the data that a regression misses"]),
            *(["the scores, for want of a gradient"] if pairs.statistics.unscored else []),
            *([f"dependence within {unpaired:,} pairs of elements, except through sums"] if unpaired else []),
            "how fast a chain mixes, and whether it reaches every mode",
            "the observed data, and others that the prior seldom gives",
        ),
        equations=tuple(source.batches.equations) if source.batches else (),
        seed=pairs.seed,
        steps=tally.steps,
        p_value=p_value,
        level=plan.level,
        threshold=found.threshold,
        bound=bound,
        tolerance=plan.tolerance,
        errors=errors,
        **_tables(history, pairs),
    )


def _listed(source: Source, elements: Array) -> str:
    """Name ``elements``, by their variable where they are the whole of it."""
    names: list[str] = []
    for name in source.shapes:
        own = source.owners == name
        some = [source.elements[j] for j in np.flatnonzero(own & elements)]
        names += [name] if some and len(some) == own.sum() else some
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _faults(found: Evidence, pairs: Pairs, row: int) -> list[Fault]:
    """Return the clearest signs against one update: first in what it moves, then in their echoes."""
    name, source = pairs.updates[row].name, pairs.statistics.source
    moved = set(source.owners[found.tally.moves[row] > 0].tolist())
    signs: dict[str, tuple[str, Any, str]] = {}
    if found.exits[row] >= found.threshold:
        share = f"{found.tally.errors[row, RULED_OUT]:,} of {found.tally.steps:,}"
        signs[""] = (name, "support", f"{share} states are ones that the model rules out")
    # The update has failed already, so a near miss in what it moves is the plainest account of why.
    limits = [found.threshold - (s.variable in moved) for s in pairs.statistics.list]
    failing = [(t, s) for t, s in enumerate(pairs.statistics.list) if found.size[row, t] >= limits[t]]
    failing.sort(key=lambda each: (each[1].variable not in moved, -found.size[row, each[0]]))
    for t, s in failing:
        verb, z = "are" if s.kind == "dependence" else "is", found.z[row, t]
        text = f"{s.subject} {verb} {s.readings[int(z > 0)]} ({abs(z):.1f} standard errors)"
        signs.setdefault(s.variable, (s.variable, s.kind, text))
    whole = name in (SWEEP, WHOLE)
    opening = f"After {name}," if whole else f"The update {name!r} is wrong: after it,"
    return [
        Fault(variable if whole else name, kind, f"{opening} {text}.")
        for variable, kind, text in list(signs.values())[: _MOST_FAULTS if whole else 1]
    ]


def _hints(found: Evidence, pairs: Pairs, blind: bool) -> list[str]:
    """Say what else than a slip in a formula gives such a result."""
    tally, hints = found.tally, []
    still = pairs.statistics.scores.varies[: pairs.statistics.size] & (tally.moves[-1] == 0)
    if blind and not still.any():
        hints.append("The step ignores its data argument. It must use that, and not the real observations.")
    elif len(pairs.updates) > 1 and not found.wrong[:-1].any():
        hints.append(
            "No update fails alone. Look for a value that one leaves for another, in the state or elsewhere, "
            "and that is stale when it is read."
        )
    elif len(pairs.updates) > 1 and found.largest[-1] < found.threshold - 1.5:
        hints.append(
            "The sweep as a whole shows no fault so far. If that update integrates out a variable which a "
            "later one draws afresh, pass the two as one update."
        )
    elif still.any() and not found.exits[-1] > 0:
        hints.append(
            f"The step never moved {_listed(pairs.statistics.source, still)}. A variable that it integrates "
            "out must be drawn afresh at its end."
        )
    elif pairs.updates[0].name == WHOLE and len(pairs.statistics.source.shapes) > 1:
        hints.append("To find the update at fault, pass a dictionary of named updates.")
    return hints


def _doubts(found: Evidence, pairs: Pairs, blind: bool) -> list[str]:
    """Return the reasons why "agree" cannot be said, although no fault was found."""
    tally, plan, source, doubts = found.tally, found.plan, pairs.statistics.source, []
    if found.too_many_failed or found.exits.max() > _CHANCE_EXITS:
        return [
            f"{tally.failed.max():,} of {tally.steps:,} draws failed, and they might hide a fault. "
            "Fix the step, or test under a narrower prior."
        ]
    if not pairs.statistics.links_data and (blind or not pairs.statistics.reads_data):
        doubts.append(
            "Nothing that was tested ties the unknowns to the data, so a step that ignores them can pass. "
            "Let the simulator derive the log likelihood, or pass quantities that take data."
        )
    still = plan.scope & (tally.moves[-1] == 0)
    if not tally.moves[-1].any():
        doubts.append("The step never moved. That leaves every distribution invariant, and so shows nothing.")
    elif still.any():
        doubts.append(
            f"The step never moved {_listed(source, still)}. If that is meant, name the variables that it "
            "updates in variables=."
        )
    if still.any() and tally.extra:
        doubts.append(f"It set {', '.join(sorted(tally.extra)):.200}, which the model does not have.")
    idle = [update.name for update, moves in zip(pairs.updates, tally.moves, strict=True) if not moves.any()]
    if tally.moves[-1].any():
        doubts += [f"The update {name!r} never moved, so it was not tested." for name in idle]
    slow = found.slow & ~still
    if slow.any():
        doubts.append(
            f"The step barely moves {_listed(source, slow)}: its mean squared jump is as low as "
            f"{found.movement[-1, slow].min():.2g} of an exact draw's. Tune it, repeat it within one step, "
            "or raise max_steps."
        )
        if not source.has_density:
            doubts.append(
                "That may understate the moves: let the simulator derive the log likelihood and log prior."
            )
    if not doubts and not found.bounds[-1] <= plan.tolerance:
        doubts.append(
            f"The bound on the bias is {found.bounds[-1]:.2g} sd, and must be {plan.tolerance:g} or less; "
            "allow more steps and run again."
        )
    return doubts


def _tables(history: Sequence[Evidence], pairs: Pairs) -> dict[str, Any]:
    found, source, statistics = history[-1], pairs.statistics.source, pairs.statistics.list
    names, tally = [update.name for update in pairs.updates], found.tally
    worst = [
        ("support", exits) if exits > size.max() else (statistics[size.argmax()].label, z[size.argmax()])
        for z, size, exits in zip(found.z, found.size, found.exits, strict=True)
    ]
    updates: dict[str, Any] = {
        "update": names,
        "moves": [
            "all" if len(each) == len(source.shapes) > 1 else ", ".join(each) or None
            for each in (dict.fromkeys(source.owners[row > 0]) for row in tally.moves)
        ],
        "worst statistic": [label if z else None for label, z in worst],
        "z": [z for _, z in worst],
        "p_value": found.p_value(found.largest),
        "bound": found.bounds,
        "fault found": found.wrong,
    }
    varies = pairs.statistics.scores.varies[: pairs.statistics.size]
    own = {name: mask for name in source.shapes if (mask := varies & (source.owners == name)).any()}
    variables: dict[str, Any] = {
        "variable": list(own),
        "share moved": [float(f"{tally.moves[-1, mask].min() / tally.steps:.2g}") for mask in own.values()],
        "movement": [found.movement[-1, mask].min() for mask in own.values()],
    }
    rows, columns = tally.squares.nonzero()
    tests: dict[str, Any] = {
        "update": np.array(names)[rows],
        "statistic": np.array([each.label for each in statistics])[columns],
        "z": found.z[rows, columns],
        "p_value": found.p_value(found.size[rows, columns]),
    }
    looks: dict[str, Any] = {
        "update": np.tile(names, len(history)),
        "steps": np.repeat([each.tally.steps for each in history], len(names)),
        "largest z": np.concatenate([each.largest for each in history]),
        "bound": np.concatenate([each.bounds for each in history]),
    }
    about = "z is a mean change in standard errors. p_value allows for all tests and looks. bound is in sds."
    moves = (
        "movement is the mean squared jump, as a share of an exact "
        "draw's; each column gives the worst element."
    )
    return {
        "table": Table(updates, [about]),
        "variables": Table(variables, [moves]),
        "tests": Table(tests),
        "looks": Table(looks),
    }
