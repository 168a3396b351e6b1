"""The averages that the draws test takes of the elements together.

Pushed through its CDF given the earlier ones, each element of right draws is an independent uniform. Pairs of
them show a fault between a few elements. One that is spread thinly over many shows in their sums.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.checks.draws import rounding, scores
from bayes_ppl.checks.draws.averages import (
    ALL_PAIRS,
    Averages,
    Scope,
    Subject,
    Words,
    averages,
    cross_products,
)
from bayes_ppl.checks.draws.marginals import DEGREES, pick, uniformity
from bayes_ppl.checks.draws.mixing import blocks
from bayes_ppl.checks.draws.scores import Spans
from bayes_ppl.checks.result import Kind
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.empirical import Empirical, reference_generator

#: Among fewer elements than this, pairs show whatever sums would.
FEWEST_SUMMED = 5
#: Exact draws behind a distribution that has no closed form; its CDF is then good to about 0.004.
_REFERENCE_DRAWS = 20_000
#: They are taken about this many numbers at a time.
_BATCH = 2_000_000


class Conditional(NamedTuple):
    """One variable's uniforms, given the earlier variables."""

    whole: Subject
    subjects: list[Subject]
    spans: Spans
    #: Whether each uniform mixes the variable's elements, as those of a multivariate Normal do.
    mixed: bool


def conditionals(exact: Joint, flat: Values, marginal: Mapping[str, Spans], chains: int) -> list[Conditional]:
    """Push each variable through its CDF given the earlier ones, where that is known."""
    found = []
    for name in exact.factors:
        parents = exact.parents(name)
        if not all(each in flat for each in (name, *parents)):
            continue
        x, at = flat[name], partial(_given, exact, name, flat)
        mixed = bool(at(slice(1)).event_ndim)
        given = f" given {', '.join(parents)}" if parents else ""
        aside = f" ({given.strip()})" if parents else ""
        whole = Subject(name, name + aside, name, (name, *parents))
        if mixed:
            factor, x = exact.given(name, flat), x.astype(float)
            uniforms = factor.uniforms(x if factor.discrete else rounding.off_zero(x))
            if uniforms is None or not np.isfinite(uniforms).all():
                continue
            spans = scores.points(uniforms, chains)
            subjects = [whole] * len(spans.low)
        else:
            spans = marginal[name] if not parents and name in marginal else scores.spans(at, x, chains)
            subjects = [
                Subject(label + given, label + aside, name, (label, *parents) if parents else ())
                for label in exact.element_names(name, x.shape[1:])
            ]
        found.append(Conditional(whole, subjects, spans, mixed))
    return found


def _given(exact: Joint, name: str, flat: Values, rows: slice) -> Distribution:
    return exact.given(name, {key: x[rows] for key, x in flat.items()})


def saying(sentence: str, above: str = "", below: str = "") -> Words:
    """Return a sentence with places for the subject, and for the word that suits the average's sign."""
    return lambda phrase, size: sentence.format(phrase, above if size > 0 else below)


APART = "The elements of {} do not vary together as they should"
#: For a sum and for a sum of squares, what the first two polynomials detect.
_SUMS: tuple[tuple[tuple[Kind, Words], ...], ...] = (
    (
        ("location", saying("Taken together, the elements of {} lie too {}", "high", "low")),
        ("dependence", saying(APART + ": their sum varies too {}", "much", "little")),
    ),
    (
        ("spread", saying("Taken together, the elements of {} are too {}", "scattered", "concentrated")),
        ("dependence", saying(APART + ": their sum of squares varies too {}", "much", "little")),
    ),
)


def joint_families(found: list[Conditional], marginal: Mapping[str, Spans], mixing: bool) -> list[Averages]:
    """Test that the ``conditionals`` are independent, and uniform where they are not also marginals.

    ``mixing`` says that the two halves of each chain are all but independent.
    """
    families = []
    if plain := [c for c in found if not c.mixed and c.spans is not marginal.get(c.whole.variable)]:
        families += uniformity(*_stack(plain), Scope.CONDITIONAL, 0.25)
    if mixed := [c for c in found if c.mixed]:
        subjects, polynomials = _stack(mixed)
        shifted = saying("Each element of {} looks right alone, but a weighted sum of them is off centre")
        for i, (series, (_, _, share)) in enumerate(zip(polynomials, DEGREES, strict=True)):
            kind: Kind = "dependence" if i else "location"
            words, scope = saying(APART) if i else shifted, Scope.CONDITIONAL
            families.append(
                averages(kind, subjects, series, words, weight=share / 4, scope=scope, degree=i + 1)
            )
    if sum(len(c.subjects) for c in found) < 2:
        return families

    # Errors in an estimated CDF would add up over its elements.
    rng = reference_generator()
    normal = [(c.whole, c.spans.normal(rng)) for c in found if not c.spans.variance]
    wholes = [whole for whole, z in normal if len(z) >= FEWEST_SUMMED]
    sums = [_sums(z) for _, z in normal if len(z) >= FEWEST_SUMMED]
    if sums:
        families += sum_families(wholes, np.stack([s.polynomials(2) for s in sums], axis=2), Scope.VARIABLE)
    subjects = sum_subjects(wholes) + [subject for c in found for subject in c.subjects]
    paired = [*sums, *(c.spans for c in found)]
    families.append(cross_products(subjects, scores.polynomials(paired, 2), 2 * len(sums), 0.25))

    if sum(len(z) for _, z in normal) >= FEWEST_SUMMED:
        everything, z = together([whole.variable for whole, _ in normal]), np.vstack([z for _, z in normal])
        if len(normal) > 1:
            families += sum_families([everything], _sums(z).polynomials(2)[:, :, None], Scope.POSTERIOR)
        if mixing and len(z) <= ALL_PAIRS:
            families.append(_extreme_directions(everything, z))
    return families


def _stack(found: list[Conditional]) -> tuple[list[Subject], Array]:
    subjects = [subject for each in found for subject in each.subjects]
    return subjects, scores.polynomials([each.spans for each in found], 4)


def sum_subjects(wholes: list[Subject]) -> list[Subject]:
    """Return the subjects of the two sums over each variable."""
    return [
        w._replace(phrase=f"the {name} of {w.phrase}") for w in wholes for name in ("sum", "sum of squares")
    ]


def together(names: list[str]) -> Subject:
    """Return several variables as one subject."""
    label = ", ".join(names) if len(names) <= 5 else f"{names[0]} and {len(names) - 1:,} other variables"
    return Subject(label, label)


def _sums(z: Array) -> Spans:
    """Return the uniforms of the sum of normal scores and of their sum of squares about their mean.

    Those are independent, and Normal and chi-squared.
    """
    count = len(z)
    total = z.sum(axis=0, dtype=float)
    squares = sum(np.square(block - total / count).sum(axis=0) for block in blocks(z))
    uniforms = np.stack([special.ndtr(total / np.sqrt(count)), special.chdtr(count - 1, squares)])
    return Spans(uniforms, uniforms)


def sum_families(
    subjects: list[Subject], polynomials: Array, scope: Scope, other: Array | None = None
) -> list[Averages]:
    """Average the (degree, which sum, subject, chain, draw) polynomials of sums, less any ``other`` ones."""
    average = partial(averages, weight=0.025, scope=scope)
    return [
        average(kind, subjects, polynomials[i, which], words, degree=i + 1, other=pick(other, i, which))
        for which, readings in enumerate(_SUMS)
        for i, (kind, words) in enumerate(readings)
    ]


def _extreme_directions(subject: Subject, z: Array) -> Averages:
    """Find the weighted sums that vary least and most in each chain's first half; test them in the second."""
    first, second = np.array_split(z, 2, axis=2)
    axes = np.linalg.eigh(np.cov(first.reshape(len(z), -1), dtype=np.float32))[1][:, [0, -1]]
    uniforms = special.ndtr(np.tensordot(axes, second, (0, 0)))
    words = saying(APART + ": a weighted sum of them varies too {}", "much", "little")
    series = Spans(uniforms, uniforms).polynomials(2)[1]
    return averages("dependence", [subject] * 2, series, words, weight=0.05, scope=Scope.POSTERIOR, degree=2)


def reference(exact: Joint, function: Callable[[Values], Array]) -> Array:
    """Return ``function`` of many independent exact draws, the same at every call."""
    elements = sum(int(np.prod(shape)) for shape in exact.shapes.values())
    rng, size = reference_generator(), int(np.clip(_BATCH // elements, 1, _REFERENCE_DRAWS // 10))
    return np.concatenate([function(exact.draw(size, rng)) for _ in range(0, _REFERENCE_DRAWS, size)])


@np.errstate(all="ignore")
def density_family(exact: Joint, flat: Values, chains: int) -> Averages:
    """Where some conditional has no CDF, rank each draw's joint density among those of exact draws."""
    known = Empirical(np.nan_to_num(reference(exact, exact.log_density)))
    ranks = scores.spans(known, np.nan_to_num(exact.log_density(flat)), chains)
    return density_averages(list(exact.names), ranks.polynomials(2)[0], floor=ranks.variance)


def density_averages(names: list[str], series: Array, **error: Any) -> Averages:
    """Average the scores of the joint density; ``error`` is the ``floor`` or the ``other`` series."""
    return averages(
        "dependence",
        [together(names)],
        series,
        saying(APART + ": their joint density is too {}", "high", "low"),
        weight=0.15,
        scope=Scope.POSTERIOR,
        degree=0,
        **error,
    )
