"""Why a conditional is wrong: the right parameters, what the error follows, and any missing argument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_ppl.checks.conditionals.restricted import Case
from bayes_ppl.checks.conditionals.screen import trial_points
from bayes_ppl.checks.conditionals.update import Claimed, UndefinedError, Update
from bayes_ppl.checks.correction import compared, condition, contrast, differences, implied_by
from bayes_ppl.checks.result import Fault, Identity
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

#: Parameters are compared while each of up to this many variables moves.
_MOST_FOLLOWED = 8
#: A difference is real if it is this share of its parameter,
_REAL = 1e-8
#: and has changed if it moves by this share of itself.
_CHANGED = 1e-3

#: For each parameter, its claimed and its implied value.
type Pairs = Mapping[str, tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A fault, whose message is its ``lines`` run together."""

    fault: Fault
    lines: tuple[str, ...]
    correction: Distribution | None = None
    follows: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()


def _implied(claimed: Claimed) -> Distribution | None:
    name, *others = claimed.density.names
    return None if others else implied_by(claimed.density, name, {})


def _claim(claimed: Claimed) -> Distribution:
    return claimed.joint.given(claimed.density.names[-1], claimed.current)


def _moved(update: Update, case: Case, name: str, states: Sequence[Case]) -> list[Claimed]:
    """Return the claim at up to two other values of one variable: for a number, its lowest and highest."""
    values = [
        state.state[name] for state in states if not np.array_equal(state.state[name], case.state[name])
    ]
    if values and values[0].size == 1:
        near = sorted(values[: len(values) // 3 + 1], key=lambda x: x.item())
        values = [near[0], near[-1], *values]
    found: list[Claimed] = []
    for value in values:
        other = replace(case, state={**case.state, name: value})
        if len(found) < 2 and np.isfinite(update.density.evaluate(other.state)[0][0]):
            try:
                found.append(update.claim(other, labelled=True))
            except UndefinedError:
                continue
    return found


@np.errstate(all="ignore")
def _changes(claimed: Claimed, others: Sequence[Claimed], points: Values) -> Array:
    """Return whether the model's conditional differs in any of ``others``, the claim, and their ratio."""
    model, terms = np.transpose([each.density.evaluate(points) for each in (claimed, *others)], (1, 0, 2))
    claim = np.array([each.joint.log_density(points) for each in (claimed, *others)])
    kept = np.isfinite(model + claim).all(axis=0)
    allowed = 100 * claimed.density.epsilon * terms[:, kept].max(initial=0)
    allowed += 1e-9 * (1 + np.abs(claim[:, kept]).max(initial=0))

    def changes(side: Array, possible: Array) -> bool:
        shifts = (side - side[0])[:, kept]
        return (possible != possible[0]).any() or (kept.any() and np.ptp(shifts, axis=1).max() > allowed)

    inside, claimed_inside = np.isfinite(model), np.isfinite(claim)
    ratio = changes(model - claim, inside == claimed_inside)
    return np.array([changes(model, inside), changes(claim, claimed_inside), ratio])


def _pairs(claimed: Claimed, implied: Distribution | None) -> Pairs:
    before, after = compared(_claim(claimed)), implied and compared(implied)
    if not before or not after or list(before) != list(after):
        return {}
    return {noun: (before[noun], after[noun]) for noun in after if before[noun].shape == after[noun].shape}


def _trend(name: str, places: Sequence[Array], errors: Sequence[Array]) -> str | None:
    """Return "grows with mu" or the reverse, if the error and the variable are numbers that move together."""
    if places[0].size > 1 or errors[0].size > 1:
        return None
    values, order = np.unique(places, return_index=True)
    steps = np.diff(np.abs(np.ravel(errors))[order])
    verb = "grows" if (steps > 0).all() else "shrinks" if (steps < 0).all() else None
    return verb and f"{verb} with {name} (tried from {values[0]:.3g} to {values[-1]:.3g})"


@np.errstate(all="ignore")
def _pattern(
    noun: str, here: Pairs, case: Case, moved: Mapping[str, Sequence[tuple[Case, Pairs]]]
) -> tuple[str, list[str]] | None:
    """Return a sentence on how the error in one parameter moves, and the variables that move it."""

    def error(pairs: Pairs, what: str) -> Array:
        claimed, implied = pairs[noun]
        found = implied - claimed if what == "amount" else np.log(implied / claimed)
        return np.nan_to_num(found, posinf=0, neginf=0)

    gaps = error(here, "amount")
    real = np.abs(gaps) > _REAL * np.abs(np.nan_to_num(here[noun][1], posinf=0, neginf=0)).max()
    if not real.any() or any(noun not in pairs for each in moved.values() for _, pairs in each):
        return None
    options: dict[str, dict[str, str | None]] = {}
    for what in ("amount", "factor")[: 1 + error(here, "factor")[real].all()]:
        options[what] = {}
        for name, each in moved.items():
            errors = [error(pairs, what) for pairs in (here, *(pairs for _, pairs in each))]
            if np.ptp(errors, axis=0).max() > _CHANGED * np.abs(errors[0]).max():
                places = [other.state[name] for other in (case, *(other for other, _ in each))]
                options[what][name] = _trend(name, places, errors)
    what, trends = min(options.items(), key=lambda option: len(option[1]))
    phrases = list(filter(None, trends.values()))
    if plain := [name for name, trend in trends.items() if not trend]:
        phrases.append(f"changes with {', '.join(plain)}")
    side = "too low" if (gaps[real] > 0).all() else "too high" if (gaps[real] < 0).all() else "off"
    article = "an" if what == "amount" else "a"
    how = f"{article} {what} that {' and '.join(phrases)}" if trends else f"a constant {what}"
    return f"The claimed {noun} {'are' if noun.endswith('ies') else 'is'} {side} by {how}.", list(trends)


def diagnose(
    update: Update, case: Case, identity: Identity, states: Sequence[Case], rng: np.random.Generator
) -> Diagnosis:
    """Explain the failure of ``identity``, in ``case``."""
    claimed, label, given = update.claim(case, labelled=True), update.label(case), update.given(case)
    points, implied = trial_points(claimed, rng), _implied(claimed)
    moved = {name: others for name in update.given_names if (others := _moved(update, case, name, states))}
    changes = {name: _changes(claimed, others, points) for name, others in moved.items()}
    missing = [
        name
        for name, (model, claim, _) in changes.items()
        if model and not claim and name not in update.arguments
    ]
    follows = [name for name in changes if changes[name][2]]

    lines = [f"The conditional of {label} is wrong."]
    if missing:
        lines.append(f"In the model it depends on {', '.join(missing)}, which its function does not take.")
        if update.name not in missing:
            lines[-1] += f" To integrate out instead, pass collapse={[*update.collapsed, *missing]!r}."
    if implied and not differences(_claim(claimed), implied) and _pairs(claimed, implied):
        implied = None  # They differ only where no family reaches.
    labels = claimed.joint.element_names(label, implied.shape) if implied else None
    odd = _odd_value(claimed, points)
    if implied:
        given |= {name: case.state[name][0] for name in missing}
        lines += [fault.message for fault in identity.faults if fault.kind == "support"][:1]
        lines += contrast(label, _claim(claimed), implied, given, labels)
    else:
        lines[0] = f"The conditional of {label} is wrong{condition(given)}."
        lines += [] if odd else [fault.message for fault in identity.faults[:3]]
    lines += odd

    patterns = []
    related = {name: others for name, others in moved.items() if changes[name][:2].any()}
    if (here := _pairs(claimed, implied)) and len(related) <= _MOST_FOLLOWED:
        there = {
            name: [(each.case, _pairs(each, _implied(each))) for each in others]
            for name, others in related.items()
        }
        patterns = list(filter(None, (_pattern(noun, here, case, there) for noun in here)))
    if patterns:
        lines += [sentence for sentence, _ in patterns]
        follows = list(dict.fromkeys(name for _, names in patterns for name in names))
    elif follows:
        lines.append(f"The error changes with {', '.join(follows)}.")
    if update.indexed and _reads_own_value(update, claimed, points):
        lines.append(f"The claim changes with the present value of {label}, which it must leave out.")
    kind = "dependence" if missing else identity.faults[0].kind
    fault = Fault(update.name, kind, " ".join(lines))
    return Diagnosis(fault, tuple(lines), implied, tuple(follows), tuple(missing))


@np.errstate(all="ignore")
def _odd_value(claimed: Claimed, points: Values) -> list[str]:
    """Return a sentence if a discrete number is wrong at just one of its values, however unlikely that is."""
    name, *others = claimed.density.names
    if others or name not in claimed.density.discrete or points[name].ndim > 1:
        return []
    values = {name: np.unique(points[name])}
    logs = claimed.joint.log_density(values) - claimed.density.evaluate(values)[0]
    values[name], logs = values[name][np.isfinite(logs)], logs[np.isfinite(logs)]
    if len(logs) < 3 or len(odd := np.flatnonzero(np.abs(logs - np.median(logs)) > _CHANGED)) != 1:
        return []
    ratio = np.exp(logs[odd[0]] - np.median(logs))
    return [f"Beside the other values, {name} = {values[name][odd[0]]} has {ratio:.4g} times its right odds."]


def _reads_own_value(update: Update, claimed: Claimed, points: Values) -> bool:
    """Return whether the claim for an element changes when only that element does."""
    case, (values,) = claimed.case, points.values()
    allowed = np.isfinite(claimed.density.evaluate(points)[0])
    for value in values[allowed]:
        array = case.state[update.name].copy()
        array[(0, *case.index)] = value
        if not np.array_equal(array, case.state[update.name]):
            try:
                other = update.claim(replace(case, state={**case.state, update.name: array}), labelled=True)
            except UndefinedError:
                continue
            return bool(_changes(claimed, [other], points)[1])
    return False
