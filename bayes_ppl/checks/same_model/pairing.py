"""Which variable of one model is which of the other, and the two as densities over the same variables."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bayes_ppl.checks.correction import numbers
from bayes_ppl.checks.identity.residual import NEGLIGIBLE, stack, take
from bayes_ppl.checks.result import Fault
from bayes_ppl.checks.same_model.exploring import Explored, explore, is_free_of_tie
from bayes_ppl.checks.same_model.mapped import Function, Mapped
from bayes_ppl.checks.same_model.recoding import recode
from bayes_ppl.checks.same_model.sides import Bounded, Collapsed
from bayes_ppl.checks.user_functions import OfOneDraw, meanings, signature_of
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Support


@dataclass
class Pairing:
    """The two ``sides``, in the user's order, with points that are ``typical`` of either and ``other`` ones.

    ``costly`` says that only a few points can be afforded. Any ``faults`` were plain before any was tried.
    """

    sides: tuple[LogDensity, LogDensity]
    typical: Values = field(default_factory=dict)
    other: Values = field(default_factory=dict)
    costly: bool = False
    collapsed: Sequence[tuple[str, Collapsed]] = ()
    faults: list[Fault] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


def _inputs(item: Any, source: LogDensity) -> list[str] | None:
    """Return what an entry of a mapping takes from ``source``; None if that lacks any of it."""
    known = [*source.shapes, *source.deterministics]
    if isinstance(item, str):
        return [item] if item in known else None
    if not callable(item):
        raise InputError(f"mapping must hold names or functions; got {item!r:.60}.")
    found = [meanings(name, "", known) for name in signature_of(item).required]
    return [each[0] for each in found] if all(found) else None


def _orient(models: Sequence[LogDensity], mapping: Any, names: Sequence[str]) -> tuple[int, dict[str, Any]]:
    """Return which model is the source, and how to get from it each variable of the other that it has."""
    if not isinstance(mapping, Mapping):
        raise InputError(
            f'mapping must be a dictionary, as in {{"sd": lambda variance: variance**0.5}}; got '
            f"{mapping!r:.60}."
        )
    options = []
    for first, (source, target) in enumerate((models, models[::-1])):
        if all(key in target.shapes and _inputs(item, source) is not None for key, item in mapping.items()):
            renamed = {item for item in mapping.values() if isinstance(item, str)}
            own = {name: name for name in target.shapes if name in source.shapes and name not in renamed}
            if set(source.shapes) - set(target.shapes) - renamed:
                own |= {name: name for name in target.shapes if name in source.deterministics}
            options.append((first, own | dict(mapping)))
    if not options:
        listed = "; ".join(
            f"{name} has {', '.join(m.shapes):.200}" for name, m in zip(names, models, strict=True)
        )
        raise InputError(
            f"mapping must give variables of one model from those of the other ({listed}); got "
            f"{', '.join(map(str, mapping))}, or their arguments."
        )
    return max(options, key=lambda option: len(option[1]))


def _copy(name: str, own: str, source: LogDensity, target: LogDensity, names: Sequence[str]) -> Function:
    """Return the function that gives ``name`` from ``own``, in the target's shape and order of labels."""
    shape, theirs = {**source.deterministics, **source.shapes}[own], target.shapes[name]
    if [n for n in shape if n != 1] != [n for n in theirs if n != 1]:
        raise InputError(
            f"{name} must have one shape in both models; got {shape} in {names[0]} and {theirs} in "
            f"{names[1]}. If it is laid out otherwise, give a mapping."
        )
    places = np.arange(int(np.prod(shape))).reshape(theirs)
    for axis, dims in enumerate(zip(source.dims.get(own, ()), target.dims.get(name, ()), strict=False)):
        ours, wanted = (
            list(map(str, m.coords.get(d, ()))) for m, d in zip((source, target), dims, strict=True)
        )
        if shape == theirs and len(set(ours)) == shape[axis] and set(ours) == set(wanted):
            places = places.take([ours.index(label) for label in wanted], axis)
    return lambda values: values[own].reshape(len(values[own]), -1)[:, places]


def _functions(
    entries: Mapping[str, Any], source: LogDensity, target: LogDensity, near: Values, names: Sequence[str]
) -> dict[str, Function]:
    """Return each entry as a function of many points of the source, whose absent variables do not matter."""
    trial = take(near, np.linspace(0, len(near[source.names[0]]) - 1, 7).astype(int))
    trial |= source.compute(trial)

    def call(name: str, function: Function, derived: bool, values: Values) -> Array:
        size = len(next(iter(values.values())))
        if derived:
            values = {**take(near, np.zeros(size, dtype=int)), **values}
            values = {**values, **source.compute(values)}
        x = function(values).reshape(size, *target.shapes[name])
        return np.rint(np.nan_to_num(x)).astype(np.int64) if name in target.discrete else x.astype(float)

    functions: dict[str, Function] = {}
    for name, item in entries.items():
        function: Function
        if isinstance(item, str):
            function, used = _copy(name, item, source, target, names), [item]
        else:
            function = own = OfOneDraw(f"the mapping for {name}", item, trial)
            used = list(own.arguments)
            if np.squeeze(np.empty(own.shape)).shape != np.squeeze(np.empty(target.shapes[name])).shape:
                raise InputError(
                    f"the mapping for {name} must return the shape {target.shapes[name]}; got {own.shape}."
                )
        functions[name] = partial(call, name, function, not set(used) <= set(source.shapes))
    return functions


@np.errstate(all="ignore")
def _used(
    entries: Mapping[str, Any], functions: Mapping[str, Function], source: LogDensity, near: Values
) -> set[str]:
    """Return the source's variables that the map takes, by name or through a Deterministic."""
    used = {each for item in entries.values() for each in _inputs(item, source) or ()}
    before = {name: function(near) for name, function in functions.items()}
    for name in set(source.shapes) - used:
        moved = {**near, name: np.roll(near[name], 1, axis=0)}
        if not all(np.array_equal(functions[key](moved), x, equal_nan=True) for key, x in before.items()):
            used.add(name)
    return used


def _matched_kinds(
    models: list[LogDensity], copies: Mapping[str, str], names: Sequence[str], rng: np.random.Generator
) -> list[Fault]:
    """Return variables that live in different kinds of space. A tie that a density keeps unsaid is said."""
    faults = []
    for name, own in copies.items():
        keys = (own, name)
        kinds = [model.supports.get(key, Support()) for model, key in zip(models, keys, strict=True)]
        words = [
            "discrete" if s.discrete else f"kept {s.constraint}" if s.constraint else "continuous"
            for s in kinds
        ]
        words = [
            w.replace("kept simplex", "kept on the simplex").replace("kept chol", "kept as chol")
            for w in words
        ]
        if words[0] == words[1]:
            continue
        free = next((i for i in (0, 1) if words[i] == "continuous" and kinds[1 - i].constraint), None)
        if free is not None:
            tie = dataclasses.replace(kinds[free], multivariate=True, constraint=kinds[1 - free].constraint)
            tied = Bounded(models[free], {keys[free]: tie})
            if not is_free_of_tie(tied, keys[free], rng):
                models[free] = tied
                continue
            words[free] = "not"
        faults.append(
            Fault(own, "support", f"{own} is {words[0]} in {names[0]}, but {words[1]} in {names[1]}.")
        )
    return faults


def pair(
    models: Sequence[LogDensity],
    mapping: Any,
    collapse: Collection[str],
    names: Sequence[str],
    rng: np.random.Generator,
) -> Pairing:
    """Explore both models, and put them over the same variables."""
    first, entries = _orient(models, {} if mapping is None else mapping, names)
    order = slice(None, None, -1 if first else 1)
    given, names = list(models[order]), names[order]
    if unknown := [name for name in collapse if all(name not in model.shapes for model in given)]:
        raise InputError(f"collapse must name variables of either model; got {', '.join(map(str, unknown))}.")
    entries = {name: item for name, item in entries.items() if name not in collapse}
    copies = {
        name: item for name, item in entries.items() if isinstance(item, str) and item in given[0].shapes
    }
    for name, own in copies.items():
        if len(same := [key for key in copies if copies[key] == own]) > 1:
            raise InputError(f"the mapping must be one to one; got {own} for each of {', '.join(same):.200}.")
        _copy(name, own, given[0], given[1], names)
    if faults := _matched_kinds(given, copies, names, rng):
        return Pairing((models[0], models[1]), faults=faults)

    explored = [explore(model, name, rng) for model, name in zip(given, names, strict=True)]
    source, target = (each.density for each in explored)
    near = explored[0].typical
    functions = _functions(entries, source, target, near, names)
    used = _used(entries, functions, source, near)
    latent = [n for n in source.shapes if n not in used], [n for n in target.shapes if n not in entries]
    if not entries or all(set(own) - set(collapse) for own in latent):
        raise InputError(
            "the models must have the same variables, or one may have more; got "
            f"{', '.join(latent[0]):.200} only "
            f"in {names[0]} and {', '.join(latent[1]):.200} only in {names[1]}. Give a mapping, as in "
            f"{{{latent[1][0]!r}: {latent[0][0]!r}}} or with a function for a change of scale, or list "
            "latent variables in collapse."
        )
    source, target = (
        Collapsed(each.density, own, each.typical, int(rng.integers(2**32))) if own else each.density
        for each, own in zip(explored, latent, strict=True)
    )
    near = {name: near[name] for name in source.shapes}
    mapped = Mapped(target, source, functions, copies, near)
    collapsed = [
        (name, side)
        for name, side in zip(names, (source, target), strict=True)
        if isinstance(side, Collapsed)
    ]
    pairing = Pairing(
        (mapped, source) if first else (source, mapped),
        costly=mapped.costly or any(side.costly for _, side in collapsed),
        collapsed=collapsed,
    )
    _gather(pairing, mapped, explored, names)
    if mapped.recoded:
        found, doubts = recode(mapped, explored[0], explored[1], rng)
        pairing.other = stack(pairing.other, found)
        pairing.doubts += doubts
        pairing.not_checked.append(f"whether the mapping skips rare values of {', '.join(mapped.recoded)}")
    return pairing


def _gather(pairing: Pairing, mapped: Mapped, explored: Sequence[Explored], names: Sequence[str]) -> None:
    """Bring the second model's points back through the map, and see whether the map misses any."""
    source, target = explored
    step = 6 if mapped.costly else 1
    theirs = [{name: x[::step] for name, x in part.items()} for part in (target.typical, target.other)]
    wanted, count = stack(*theirs), len(theirs[0][target.density.names[0]])
    back, reached, blocked = mapped.backward(wanted)
    heights, typical = target.density.evaluate(wanted)[0], np.arange(len(reached)) < count
    pairing.typical, pairing.other = (
        stack({name: own[name] for name in mapped.shapes}, take(back, np.flatnonzero(reached & rows)))
        for own, rows in ((source.typical, typical), (source.other, ~typical))
    )
    moved, replaced = ", ".join(mapped.moved), ", ".join(mapped.replaced)
    if (blocked := blocked & (heights > heights[:count].max() - NEGLIGIBLE)).any():
        row = np.argmax(np.where(blocked, heights, -np.inf))
        at = ", ".join(f"{name} = {numbers(wanted[name][row])}" for name in mapped.moved)
        message = f"{names[1]} allows {at:.200}, to which no value of {replaced} in {names[0]} maps."
        pairing.faults.append(Fault(moved, "support", f"The supports differ: {message}"))
    elif not reached[:count].all():
        pairing.doubts.append(
            f"No value of {replaced} was found that maps to some likely values of {moved} in {names[1]}; "
            "is the mapping one to one?"
        )
    if mapped.moved:
        pairing.notes.append(
            f"{moved} in {names[1]} was taken as a function of {replaced}, with its Jacobian."
        )
