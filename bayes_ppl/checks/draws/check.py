"""The draws test: do these chains come from that distribution, and how closely can we tell?"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from bayes_ppl.checks.draws import diagnostics, pathologies, scores
from bayes_ppl.checks.draws.averages import ALL_PAIRS, Averages, Scope, Subject, bound
from bayes_ppl.checks.draws.blame import judge
from bayes_ppl.checks.draws.constraints import broken_constraints
from bayes_ppl.checks.draws.joint import conditionals, density_family, joint_families
from bayes_ppl.checks.draws.marginals import raw_means, uniformity
from bayes_ppl.checks.draws.scores import Spans
from bayes_ppl.checks.draws.testable import derived, testable
from bayes_ppl.checks.quantities import Quantities, as_quantities, needs
from bayes_ppl.checks.result import DrawsTest, Fault
from bayes_ppl.core import inputs
from bayes_ppl.core.display import named_or_counted
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.table import Table

#: The most chains times draws times elements that are tested. Each takes 50 to 150 bytes: up to 8 GB.
MOST_VALUES = 50_000_000

#: Takes the draws end to end, the number of chains and the least ESS; returns averages and faults.
type Together = Callable[[Values, int, float], tuple[list[Averages], list[Fault]]]


def require_testable(values: int) -> None:
    """Refuse more ``values`` than the test can hold."""
    advice = "Take fewer draws, or thin them."
    inputs.within_limit({"chains times draws times elements": values}, most=MOST_VALUES, advice=advice)


def examine(
    draws: Mapping[str, Array],
    exact: Joint,
    *,
    tolerance: float,
    divergences: int | None,
    rng: np.random.Generator,
    joint: bool = True,
    quantities: Quantities = None,
    errors: Mapping[str, float] | None = None,
    together: Together | None = None,
) -> DrawsTest:
    """Test (chain, draw, ...) arrays against ``exact``. Without ``joint``, dependence is not tested.

    A numerical posterior gives the ``errors`` of its CDFs, and tests dependence by ``together``.
    """
    require_testable(sum(array.size for array in draws.values()))
    chains, length = next(iter(draws.values())).shape[:2]
    flat, doubts = testable(draws, exact)
    doubts[:0] = divergence_doubts(divergences)
    marginals = {name: exact[name].marginal() for name in exact if name in flat}
    values, own = dict(flat), as_quantities(quantities, exact.names)
    for name, quantity in own.items():
        if all(variable in flat for variable in needs(quantity, exact.names)):
            marginals[name], values[name] = derived(name, quantity, exact, flat)
            if np.isnan(values[name]).any():
                doubts.append(f"The quantity {name} is NaN at some draws, so it was not checked.")
                del marginals[name]
    facts = (tolerance, chains, length, divergences)
    left_out = [f"the draws of {name}" for name in (*exact.names, *own) if name not in {*flat, *marginals}]
    if not marginals:
        nothing = Table({"variable": []})
        return DrawsTest(nothing, np.nan, 0, np.inf, *facts, (), tuple(doubts), {}, (), tuple(left_out))

    subjects = [
        Subject(label, label, name)
        for name in marginals
        for label in exact.element_names(name, values[name].shape[1:])
    ]
    labels = [subject.label for subject in subjects]
    raw = [scores.view_by_element(values[name], chains) for name in marginals]
    spans = {name: scores.spans(marginal, values[name], chains) for name, marginal in marginals.items()}
    spans |= {n: replace(spans[n], error=e) for n, e in (errors or {}).items() if n in spans}
    each, sizes = list(spans.values()), [len(x) for x in raw]
    columns = diagnostics.join(list(map(diagnostics.describe, marginals.values(), raw)))
    polynomials = scores.polynomials(each, 4)
    floor = np.repeat([one.floor for one in each], sizes)
    discrete = np.repeat([one.discrete for one in each], sizes)

    families = uniformity(subjects, polynomials, Scope.MARGINAL, 1.0, floor)
    families.append(
        raw_means(columns, floor, discrete, np.repeat([n in own for n in spans], sizes), families[0])
    )
    faults = pathologies.outliers(labels, each)
    stuck, constant = pathologies.stuck(labels, raw, each, polynomials)
    del polynomials
    if joint and not faults:
        ess = float(families[0].ess.min())
        more, faults = together(flat, chains, ess) if together else _together(exact, flat, spans, chains, ess)
        families += more
    faults += stuck
    blamed = {fault.variable for fault in faults}
    p_value, differences = judge(families, blamed | {s.variable for s in subjects if s.label in blamed})
    if not faults and not differences:
        faults = pathologies.heavy_tails(labels, each, families[1].ess)
        faults += broken_constraints(exact, flat) if joint else []
        doubts += pathologies.missed_values(labels, each, columns, tolerance)
    p_value, faults = 0.0 if faults else p_value, faults + differences

    reached, whose = bound(families)
    doubts += diagnostics.convergence_doubts(labels, columns, ~constant)
    doubts += [] if faults else loose_bound(reached, whose, tolerance)
    excuse = pathologies.copied_chains(raw)
    if not excuse and (faults or divergences or (columns["r_hat"] > diagnostics.TROUBLED_R_HAT).any()):
        excuse = pathologies.underflow(
            labels, np.concatenate([*map(scores.beyond_floats, marginals.values())])
        )
    if excuse:
        faults, doubts = [], [excuse]

    run = describe_run(chains, length, divergences)
    table = diagnostics.table(labels, columns, estimated=any(one.variance for one in each), last=run)
    uniforms = {
        name: np.moveaxis(one.randomised(rng), 0, -1).reshape(draws[name].shape)
        for name, one in spans.items()
        if name in draws
    }
    elements = sum(x[0].size for x in flat.values())
    checked, not_checked = coverage(list(marginals), elements, families, divergences)
    left_out += [] if faults or doubts else diagnostics.unresolved_sds(labels, columns, tolerance)
    tests, not_checked = sum(family.tests for family in families), (*left_out, *not_checked)
    return DrawsTest(
        table, p_value, tests, reached, *facts, tuple(faults), tuple(doubts), uniforms, checked, not_checked
    )


def divergence_doubts(divergences: int | None) -> list[str]:
    """Return the doubt that any divergence raises."""
    advice = "raise its target acceptance, or reparameterise"
    return [f"The sampler diverged {divergences:,} times; {advice}."] if divergences else []


def loose_bound(reached: float, whose: str, tolerance: float) -> list[str]:
    """Return the doubt about a bound that is not within the tolerance."""
    said = f"The error in the {whose} is bounded only by {reached:.3g} posterior sd"
    return [] if reached <= tolerance else [f"{said}, and {tolerance:g} is needed; take more draws."]


def describe_run(chains: int, length: int, *divergences: int | None) -> str:
    """Return the size of a run, with its ``divergences`` if they are given."""
    counted = "".join(f"; divergences: {'not recorded' if n is None else n}" for n in divergences)
    return f"{chains} chain{'s' if chains > 1 else ''} of {length:,} draws{counted}."


def _together(
    exact: Joint, flat: Values, spans: Mapping[str, Spans], chains: int, ess: float
) -> tuple[list[Averages], list[Fault]]:
    """Return the averages of the elements together, and any wild draws that only a conditional shows."""
    found = conditionals(exact, flat, spans, chains)
    families = joint_families(found, spans, ess >= diagnostics.MIXING_ESS)
    if len(found) < len(exact.names) == len(flat):
        families.append(density_family(exact, flat, chains))
    unseen = [c for c in found if c.whole.variable not in spans or spans[c.whole.variable].variance]
    labels = [subject.label for each in unseen for subject in each.subjects]
    return families, pathologies.outliers(labels, [each.spans for each in unseen]) if unseen else []


def coverage(
    names: list[str], elements: int, families: list[Averages], divergences: int | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return what the test covered, and what it left out, in short phrases."""
    listed = named_or_counted(names, "variables")
    checked, not_checked = [f"the marginal distributions of the draws of {listed}", "R-hat and ESS"], []
    if any(family.kind == "dependence" for family in families):
        checked.append("dependence between the draws' elements, as far as pairs and sums show it")
        if elements > ALL_PAIRS:
            not_checked.append(f"some pairs, and any fixed sum, as there are over {ALL_PAIRS:,} elements")
    elif elements > 1:
        not_checked.append("dependence between the draws' elements")
    if divergences is not None:
        checked.append("divergences")
    return tuple(checked), tuple(not_checked)
