"""The draws test where the reference is itself a set of chains, with a Monte Carlo error of its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from bayes_ppl.checks.draws import diagnostics, differences, pathologies, rounding, scores
from bayes_ppl.checks.draws.averages import Averages, Scope, Subject, averages, bound
from bayes_ppl.checks.draws.blame import judge
from bayes_ppl.checks.draws.check import (
    coverage,
    describe_run,
    divergence_doubts,
    loose_bound,
    require_testable,
)
from bayes_ppl.checks.draws.differences import Pair
from bayes_ppl.checks.draws.loading import Loaded
from bayes_ppl.checks.draws.marginals import uniformity
from bayes_ppl.checks.draws.sampled import Sampled
from bayes_ppl.checks.draws.testable import usable
from bayes_ppl.checks.quantities import Quantities, as_quantities, evaluate, needs
from bayes_ppl.checks.result import DrawsTest, Fault
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import Table

#: Rounding hides too much once its step is this many sds.
_COARSEST = 0.25
#: Values that differ by less than this share of their size are one value, computed in two ways.
_SAME = 1e-13
#: A variable with few values is put on this grid, lest the last digit part those that are meant to tie.
_TIES = rounding.Rounding(12, "significant figures")
#: A model is given about this many points times numbers of data at once.
_BATCH = 2_000_000


class Options(TypedDict):
    """What every form of the draws test takes."""

    tolerance: float
    rng: np.random.Generator
    joint: bool
    quantities: Quantities


class Comparison(NamedTuple):
    """A test of draws, with sentences about its ``reference``, and phrases for what that leaves unchecked."""

    test: DrawsTest
    loaded: Loaded
    reference: Joint
    notes: tuple[str, ...]
    assumed: tuple[str, ...]


@np.errstate(all="ignore")
def alike(first: Values, second: Values) -> tuple[Pair[dict[str, Array]], list[str]]:
    """Return the variables of both at one precision, and a doubt about any that it leaves too coarse."""
    ones, others, doubts = {}, {}, []
    for name in filter(second.__contains__, first):
        both = np.concatenate([first[name], second[name]], dtype=float)
        size, spread = np.abs(both).max(axis=0), np.ptp(both, axis=0)
        both = np.where(spread <= _SAME * size, both[0], both)
        if np.array_equal(both, np.round(both)) and size.max() < 2**53:
            both = both.astype(np.int64)
        elif grids := [grid for x in (first, second) if (grid := rounding.detect(x[name]))]:
            middle, sd = np.asarray(np.median(both, axis=0)), both.std(axis=0)
            grid = max(grids, key=lambda each: float(np.median(each.step(middle))))
            constant = (np.ptp(first[name], axis=0) == 0) & (np.ptp(second[name], axis=0) <= _SAME * size)
            if np.any((grid.step(middle) > _COARSEST * sd) & ~constant & (spread > _SAME * size)):
                doubts.append(rounding.too_coarse(name, grid))
                continue
            both = grid.apply(both)
        elif len(np.unique(both[-100:].reshape(-1, spread.size)[:, -1])) < 50:
            both = np.where(spread > 1e6 * _SAME * size, _TIES.apply(both), both)
        ones[name], others[name] = np.split(both, [len(first[name])])
    return (ones, others), doubts


def _subjects(labels: Joint, values: Values) -> list[Subject]:
    return [
        Subject(e, e, name) for name, x in values.items() for e in labels.element_names(name, x.shape[1:])
    ]


def _elements(values: Pair[Values], chains: Pair[int], names: Sequence[str]) -> Pair[Array]:
    one, other = (
        np.concatenate([scores.by_element(side[name], count) for name in names], dtype=float)
        for side, count in zip(values, chains, strict=True)
    )
    return one, other


def together(
    flat: Values, chains: int, reference: Sampled, ess: float, density: LogDensity | None
) -> tuple[list[Averages], list[Fault]]:
    """Compare the dependence in two sets of draws and, if there is a model, its log density at them."""
    values, counts = alike(flat, reference.flat)[0], (chains, len(reference.chains[reference.names[0]]))
    if not values[0]:
        return [], []
    spans = differences.pooled(*_elements(values, counts, list(values[0])))
    families = differences.dependence(_subjects(reference, values[0]), spans, ess)
    if density is None or not set(density.names) <= set(values[0]):
        return families, []
    if faults := pathologies.fractions(density, values[0]):
        return families, faults
    one, other = (
        np.concatenate([density.evaluate(x)[0] for x in in_batches(density, side)]) for side in values
    )
    if np.isfinite(other).all() and np.isfinite(one).all():
        if np.ptp(other) > 1e-6 and families:
            one, other = one.reshape(counts[0], -1), other.reshape(counts[1], -1)
            families.append(differences.log_densities(density.names, one, other))
    elif np.isfinite(other).all():
        faults = pathologies.ruled_out(density, {name: flat[name] for name in density.names}, one == -np.inf)
    return families, faults


def in_batches(density: LogDensity, values: Values) -> Iterator[Values]:
    """Yield a model's variables in its own types, a few points at a time."""
    typed = {n: values[n].astype(np.int64 if n in density.discrete else float) for n in density.names}
    step = max(1, _BATCH // (density.data_size + sum(x[0].size for x in typed.values())))
    for start in range(0, len(typed[density.names[0]]), step):
        yield {name: x[start : start + step] for name, x in typed.items()}


@np.errstate(all="ignore")
def _means(subjects: Sequence[Subject], raw: Pair[Array], whose: str) -> Averages:
    """Compare the means themselves, in pooled sds. Heavy tails cannot make that difference large."""
    centred = [x - raw[1][:, :1, :1] for x in raw]
    unit = np.maximum(*(np.abs(x).max(axis=(1, 2), keepdims=True) for x in centred))
    centred = [np.nan_to_num(x / unit) for x in centred]
    sd = np.sqrt(sum(x.var(axis=(1, 2), keepdims=True) for x in centred) / 2)
    one, other = (x / np.where(sd > 0, sd, 1) for x in centred)

    def words(phrase: str, size: float) -> str:
        return (
            f"The mean of {phrase} is {abs(size):.2g} sd {'above' if size > 0 else 'below'} that of {whose}"
        )

    variance = np.maximum(one.var(axis=(1, 2)), other.var(axis=(1, 2))).clip(1)
    family = averages(
        "location",
        subjects,
        one,
        words,
        weight=0.002,
        scope=Scope.MARGINAL,
        degree=1,
        variance=variance,
        other=other,
    )
    return dataclasses.replace(family, slope=1.0)


def examine_both(
    draws: Mapping[str, Array],
    reference: Sampled,
    whose: str,
    *,
    tolerance: float,
    divergences: int | None,
    rng: np.random.Generator,
    joint: bool = True,
    quantities: Quantities = None,
    density: LogDensity | None = None,
) -> DrawsTest:
    """Test (chain, draw, ...) arrays against the chains of ``reference``, which ``whose`` names."""
    require_testable(sum(x.size + reference.chains[name].size for name, x in draws.items()))
    chains, length = next(iter(draws.values())).shape[:2]
    (flat, doubts), (known, more) = usable(draws), usable({name: reference.chains[name] for name in draws})
    values, coarse = alike(flat, known)
    doubts = [*divergence_doubts(divergences), *doubts, *(f"In {whose}: {each}" for each in more), *coarse]
    variables, own = list(values[0]), as_quantities(quantities, list(draws))
    for name, quantity in own.items():
        if set(needs(quantity, draws)) <= set(variables):
            found = [evaluate(name, quantity, side, None) for side in values]
            if np.isfinite(np.concatenate(found)).all():
                values[0][name], values[1][name] = found
            else:
                doubts.append(f"The quantity {name} is NaN or infinite at some draws, so it was not checked.")
    facts, names = (tolerance, chains, length, divergences), list(values[0])
    left_out = tuple(f"the draws of {name}" for name in (*draws, *own) if name not in names)
    if not names:
        nothing = Table({"variable": []})
        return DrawsTest(nothing, np.nan, 0, np.inf, *facts, (), tuple(doubts), {}, (), left_out)

    subjects = _subjects(reference, values[0])
    labels = [subject.label for subject in subjects]
    raw = _elements(values, (chains, len(reference.chains[variables[0]])), names)
    ours, theirs = map(diagnostics.sampled, raw)
    spans = differences.pooled(*raw)
    polynomials = spans[0].polynomials(4)
    families = uniformity(subjects, polynomials, Scope.MARGINAL, 1.0, other=spans[1].polynomials(4))
    families.append(_means(subjects, raw, whose))
    faults, constant = pathologies.stuck(labels, raw[:1], spans[:1], polynomials)
    constant &= np.ptp(raw[1], axis=(1, 2)) == 0
    means, ess = families[-1], min(np.nanmin(each["ess_bulk"], initial=np.inf) for each in (ours, theirs))
    if joint:
        related, impossible = together({n: flat[n] for n in variables}, chains, reference, ess, density)
        families, faults = families + related, impossible + faults
    blamed = {fault.variable for fault in faults}
    p_value, differing = judge(families, blamed | {s.variable for s in subjects if s.label in blamed})
    p_value, faults = 0.0 if faults else p_value, faults + differing

    reached, worst = bound(families)
    doubts += diagnostics.convergence_doubts(labels, ours, ~constant)
    moving = np.ptp(raw[1], axis=(1, 2)) > 0
    doubts += [f"In {whose}, {each}" for each in diagnostics.convergence_doubts(labels, theirs, moving)]
    if not faults:
        doubts += loose_bound(reached, worst, tolerance)
        far = pathologies.unshared_tails(labels, raw, (ours, theirs), tolerance, whose)
        doubts += far or pathologies.unshared_values(labels, spans, (ours, theirs), whose)
    elif diagnostics.badly_mixed(theirs, ~constant & (moving | (families[0].mean != 0))):
        unsure = f"{faults[0].message} But {whose} mixed too badly to be sure of that."
        faults, doubts = [], [unsure, *doubts]
    if excuse := pathologies.copied_chains(raw[:1]) or pathologies.copied_chains(raw[1:]):
        faults, doubts = [], [excuse]
    elif pathologies.shared_draws(*raw):
        doubts.insert(0, "Many draws are in both sets, which are then no check on each other.")

    against = Sampled({name: values[1][name][None] for name in variables})
    uniforms = {
        name: np.moveaxis(
            scores.spans(against[name], values[0][name], chains).randomised(rng), 0, -1
        ).reshape(draws[name].shape)
        for name in variables
    }
    run = f"{describe_run(chains, length, divergences)} {whose.capitalize()}: "
    run += describe_run(*raw[1].shape[1:])
    table = diagnostics.table_of_two(labels, ours, theirs, means.mean / means.error, run)
    checked, not_checked = coverage(names, sum(flat[n][0].size for n in variables), families, divergences)
    tests, not_checked = sum(family.tests for family in families), (*left_out, *not_checked)
    return DrawsTest(
        table, p_value, tests, reached, *facts, tuple(faults), tuple(doubts), uniforms, checked, not_checked
    )
