"""The averages that the draws test takes: of each variable alone, and of the variables together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayes_ppl.checks.draws import scores
from bayes_ppl.checks.draws.averages import Averages, averages, cross_products
from bayes_ppl.checks.draws.scores import Spans
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.empirical import Empirical, reference_generator

#: How the first two polynomials respond to a Normal's shift, in sds, and to the log of its spread.
_SLOPES = (np.sqrt(3 / np.pi), np.sqrt(15) / np.pi)
_REFERENCE_DRAWS = 20_000


def marginal_families(
    labels: Sequence[str], polynomials: Array, floor: Array | float, weight: float = 1.0
) -> list[Averages]:
    def location(label: str, size: float) -> str:
        return (
            f"The draws of {label} lie too {'high' if size > 0 else 'low'}, by "
            f"{_about(size, f'{abs(size):.2g} sd')}"
        )

    def spread(label: str, size: float) -> str:
        return (
            f"The draws of {label} are too {'wide' if size > 0 else 'narrow'}, by "
            f"{_about(2 * size, f'{100 * abs(size):.2g}%')}"
        )

    def skew(label: str, _: float) -> str:
        return f"The draws of {label} have the wrong skew"

    def tails(label: str, _: float) -> str:
        return f"The draws of {label} have the wrong tails"

    first, second, third, fourth = polynomials
    return [
        averages(
            "location", labels, first, weight=0.3 * weight, slope=_SLOPES[0], words=location, floor=floor
        ),
        averages("spread", labels, second, weight=0.6 * weight, slope=_SLOPES[1], words=spread, floor=floor),
        averages("shape", labels, third, weight=0.05 * weight, slope=1.0, words=skew, floor=floor),
        averages("shape", labels, fourth, weight=0.05 * weight, slope=1.0, words=tails, floor=floor),
    ]


def _about(size: float, amount: str) -> str:
    # Bounded scores saturate, so they understate a large error.
    return f"about {amount}" if abs(size) < 0.7 else "a wide margin"


@np.errstate(all="ignore")
def raw_means(
    labels: Sequence[str], columns: dict[str, Array], floor: Array, whole: Array, ranks: Averages
) -> Averages:
    """Hold each mean itself to the bound where the exact sd is finite; this checks the table's means too."""
    sd, ess = columns["exact_sd"], columns["ess_mean"]
    finite = np.isfinite(sd) & (sd > 0)
    mean = np.where(finite, columns["error"] / sd, ranks.mean)
    error = np.where(
        finite, np.maximum(1, columns["sampled_sd"] / sd) * np.sqrt(1 / ess + floor), ranks.error
    )
    usual = np.where(columns["sampled_sd"] > 0, columns["sampled_sd"] / sd, 1) * np.sqrt(1 / ess + floor)
    columns["error_in_mcse"] = mean / np.where(finite, usual, error)

    def words(label: str, size: float) -> str:
        return (
            f"The sampled mean of {label} is {abs(size):.2g} sd {'above' if size > 0 else 'below'} the "
            "exact one"
        )

    # A rare value of a discrete variable leaves its ESS unknown; an ESS of 0 all but turns the test off.
    trusted = np.where(whole, 0, np.where(finite, ess, ranks.ess))
    return Averages("location", labels, mean, error, trusted, 0.002, 1.0, len(labels), words)


def conditionals(
    exact: Joint, flat: Values, marginal: Mapping[str, Spans], chains: int
) -> dict[str, tuple[list[str], Spans]]:
    """Push each variable through its CDF given the earlier ones: the results are independent uniforms."""
    found = {}
    for name in exact.factors:
        parents = exact.parents(name)
        if not all(each in flat for each in (name, *parents)):
            continue
        factor, x = exact.given(name, flat), flat[name]
        labels = exact.element_names(name, x.shape[1:])
        if factor.event_ndim:
            uniforms = factor.uniforms(x.astype(float))
            if uniforms is None or not np.isfinite(uniforms).all():
                continue
            spans = scores.points(uniforms, chains)
            labels = [f"{name} (coordinate {i + 1})" for i in range(len(spans.low))]
        else:
            spans = marginal[name] if not parents and name in marginal else scores.spans(factor, x, chains)
        found[name] = (
            [f"{label} given {', '.join(parents)}" if parents else label for label in labels],
            spans,
        )
    return found


def joint_families(
    found: Mapping[str, tuple[list[str], Spans]], marginal: Mapping[str, Spans]
) -> list[Averages]:
    """Test that the ``conditionals`` are independent, and uniform where they are not also marginals."""
    polynomials = {
        name: spans.polynomials(2 if spans is marginal.get(name) else 4) for name, (_, spans) in found.items()
    }
    families = []
    if fresh := [name for name in found if len(polynomials[name]) == 4]:
        labels = [label for name in fresh for label in found[name][0]]
        families += marginal_families(
            labels, np.concatenate([polynomials[name] for name in fresh], axis=1), 0.0, 0.25
        )
    labels = [label for own, _ in found.values() for label in own]
    if len(labels) > 1:
        families.append(
            cross_products(labels, np.concatenate([part[:2] for part in polynomials.values()], axis=1), 0.25)
        )
    return families


@np.errstate(all="ignore")
def density_family(exact: Joint, flat: Values, chains: int) -> Averages:
    """Where some conditional has no CDF, rank each draw's joint density among those of exact draws."""
    rng, batches = reference_generator(), 10
    reference = [exact.log_density(exact.draw(_REFERENCE_DRAWS // batches, rng)) for _ in range(batches)]
    ranks = scores.spans(
        Empirical(np.nan_to_num(np.concatenate(reference))), np.nan_to_num(exact.log_density(flat)), chains
    )

    def words(label: str, size: float) -> str:
        return (
            f"The draws of {label} do not vary together as they should: their joint density is too "
            f"{'high' if size > 0 else 'low'}"
        )

    return averages(
        "dependence",
        [", ".join(exact.names)],
        ranks.polynomials(2)[0],
        weight=0.15,
        slope=1.0,
        words=words,
        floor=ranks.variance,
    )
