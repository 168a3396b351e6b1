"""The draws test: do these chains come from that distribution, and how closely can we tell?"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayes_ppl.checks.draws import diagnostics, pathologies, scores
from bayes_ppl.checks.draws.averages import ALL_PAIRS, bound, judge
from bayes_ppl.checks.draws.statistics import (
    conditionals,
    density_family,
    joint_families,
    marginal_families,
    raw_means,
)
from bayes_ppl.checks.result import DrawsTest
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.table import Table

#: With fewer draws a chain than this, no autocorrelation can be estimated and nothing is tested.
_FEWEST_DRAWS = 20


def examine(
    draws: Mapping[str, Array],
    exact: Joint,
    *,
    tolerance: float,
    divergences: int | None,
    rng: np.random.Generator,
    joint: bool = True,
) -> DrawsTest:
    """Test (chain, draw, ...) arrays against ``exact``. Without ``joint``, dependence is not tested."""
    chains, length = next(iter(draws.values())).shape[:2]
    flat, doubts = _testable(draws, exact, divergences)
    facts = (tolerance, chains, length, divergences)
    marginals = {name: exact[name].marginal() for name in exact if name in flat}
    if not marginals:
        return DrawsTest(Table({"variable": []}), np.nan, 0, np.inf, *facts, (), tuple(doubts), {})

    labels = [label for name in marginals for label in exact.element_names(name, flat[name].shape[1:])]
    raw = [scores.by_element(flat[name], chains) for name in marginals]
    spans = {name: scores.spans(marginal, flat[name], chains) for name, marginal in marginals.items()}
    each, sizes = list(spans.values()), [len(x) for x in raw]
    described = list(map(diagnostics.describe, marginals.values(), raw))
    columns = {key: np.concatenate([part[key] for part in described]) for key in described[0]}
    polynomials = np.concatenate([one.polynomials(4) for one in each], axis=1)
    floor, whole = (
        np.repeat([one.variance for one in each], sizes),
        np.repeat([one.discrete for one in each], sizes),
    )

    families = marginal_families(labels, polynomials, floor)
    families.append(raw_means(labels, columns, floor, whole, families[0]))
    faults = pathologies.outliers(labels, each)
    if joint and not faults:
        found = conditionals(exact, flat, spans, chains)
        families += joint_families(found, spans)
        if len(found) < len(exact.names) == len(flat):
            families.append(density_family(exact, flat, chains))
        # A variable with only an estimated marginal shows its wild draws through its conditional.
        if unseen := [pair for name, pair in found.items() if name not in spans or spans[name].variance]:
            faults = pathologies.outliers(
                [label for own, _ in unseen for label in own], [one for _, one in unseen]
            )
    stuck, pinned = pathologies.stuck(labels, raw, each, polynomials)
    p_value, differences = judge(families)
    p_value = 0.0 if faults or stuck else p_value
    faults += stuck + differences
    if not faults and (faults := pathologies.heavy_tails(labels, each, families[1].ess)):
        p_value = 0.0

    reached, whose = bound(families)
    doubts += diagnostics.convergence_doubts(labels, columns, ~pinned)
    if not reached <= tolerance:
        doubts.append(
            f"The error in the {whose} is bounded only by {reached:.3g} posterior sd, and {tolerance:g} is "
            "needed; take more draws."
        )
    excuse = pathologies.copied_chains(raw)
    if not excuse and (faults or divergences or (columns["r_hat"] > 1.05).any()):
        excuse = pathologies.underflow(
            labels, np.concatenate(list(map(scores.beyond_floats, marginals.values())))
        )
    if excuse:
        faults, doubts = [], [excuse]

    notes = [
        "lower and upper bound the central 95% interval; error_in_mcse is the error of the sampled mean."
    ]
    if np.isinf(columns["exact_sd"]).any():
        notes.append("Where the exact sd is infinite, that error is taken on the scale of ranks.")
    if joint and len(labels) > ALL_PAIRS:
        notes.append(
            f"With over {ALL_PAIRS:,} elements, dependence is tested between neighbours and some other pairs."
        )
    if floor.any():
        notes.append("Marginals that have no closed form are estimated from independent exact draws.")
    notes.append(
        f"{chains} chains of {length:,} draws; divergences: "
        f"{'not recorded' if divergences is None else divergences}."
    )
    uniforms = {
        name: np.moveaxis(one.randomised(rng), 0, -1).reshape(draws[name].shape)
        for name, one in spans.items()
    }
    table, tests = diagnostics.table(labels, columns, notes), sum(family.tests for family in families)
    return DrawsTest(table, p_value, tests, reached, *facts, tuple(faults), tuple(doubts), uniforms)


def _testable(
    draws: Mapping[str, Array], exact: Joint, divergences: int | None
) -> tuple[dict[str, Array], list[str]]:
    """Return the draws that can be tested, with their chains end to end, and what stands against the rest."""
    chains, length = next(iter(draws.values())).shape[:2]
    doubts = [
        f"There are no draws of {name}, so it was not checked." for name in exact.names if name not in draws
    ]
    if divergences:
        doubts.append(
            f"The sampler diverged {divergences:,} times; raise its target acceptance rate, or "
            "reparameterise."
        )
    if length < _FEWEST_DRAWS or not chains:
        short = f"{chains:,} chains of {length} draws are too short to test."
        return {}, [*doubts, f"{short} Arrays are read as (chain, draw, ...)."]
    flat = {}
    for name, array in draws.items():
        if bad := int((~np.isfinite(array)).sum()):
            doubts.append(f"{bad:,} of the draws of {name} are NaN or infinite, so it was not checked.")
        else:
            flat[name] = array.reshape(chains * length, *array.shape[2:])
    return flat, doubts
