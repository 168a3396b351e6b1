"""The referee's side of an A/B model: each answer from its definition, and the rows from their labels.

Nothing here uses the solver's codes, totals, weights or distributions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core.answers import Answer, Evidence, Expectation, OfDraws, Recomputed, Unchecked
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.table import figure
from bayes_ppl.models.ab.bootstrap import PRIOR_REACH, PRIOR_WEIGHT, weights_of

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

_LEVELS = np.array([0.025, 0.5, 0.975])
#: A draw within this relative distance of a quantile has rounded to it.
_ROUNDING = 1e-14
#: A mean square of losses is allowed the error that it has under this kurtosis.
_KURTOSIS = 20
#: The bootstrap weighs this many extreme values one by one. The sum of the rest is as good as Normal.
_WEIGHED = 400
#: The density identity sees the weights of this many values, and their sum over the rest, in so many arms.
_WEIGHTS_IN_PYMC, _ARMS_IN_PYMC = 20, 3


def positions(labels: Any, names: tuple[str, ...]) -> Array:
    """Return the place among ``names`` of each label."""
    place = {name: i for i, name in enumerate(names)}
    return np.array([place[label] for label in labels], dtype=float)


def pymc_rows(model: Any) -> tuple[TensorVariable, ...]:
    """Enter each row's arm, and any stratum, into the PyMC model that is being built; return the index."""
    import pymc as pm

    fields = {"arm": "arms", "stratum": "strata"}
    return tuple(
        pm.Data(f"{dim}_of_row", positions(getattr(model, fields[dim]), names)).astype("int64")
        for dim, names in model._cells.coords.items()
    )


def _cell_sizes(model: Any, sizes: Array) -> Counter[tuple[str, str]]:
    total: Counter[tuple[str, str]] = Counter()
    for arm, stratum, size in zip(model.arms, model.strata, sizes, strict=True):
        total[arm, stratum] += size
    return total


def stratum_weights(model: Any, sizes: Array) -> Array:
    """Return each stratum's weight: in proportion to the harmonic mean of its arms' ``sizes``."""
    total = _cell_sizes(model, sizes)
    cells = [[total[arm, stratum] for arm in model.names] for stratum in model._cells.strata]
    means = np.array([len(row) / sum(1 / size for size in row) if all(row) else 0 for row in cells])
    return means / means.sum()


def pymc_prior_share(model: Any, sizes: Array) -> Any:
    """Return, for the PyMC model that is being built, each stratum's weight, or 1 if it has none."""
    import pymc as pm

    if not model._cells.strata:
        return 1.0
    return pm.Data("prior_share", np.array([weight or 1 for weight in stratum_weights(model, sizes)]))


def pymc_cells(model: Any) -> dict[str, Any]:
    """Return the options of a PyMC variable with an element for each cell."""
    import pymc as pm

    if not model._cells.strata:
        return {"dims": "arm"}

    class Arcsinh(pm.distributions.transforms.Transform):
        """A cell without events has a tail too long for NUTS on the log scale, and arcsinh draws it in."""

        name, ndim_supp = "arcsinh", 0

        def forward(self, value: Any, *inputs: Any) -> Any:
            return pm.math.arcsinh(value)

        def backward(self, value: Any, *inputs: Any) -> Any:
            return pm.math.sinh(value)

    return {"dims": ("arm", "stratum"), "transform": Arcsinh()}


def over_strata(model: Any, metric: Array, sizes: Array) -> Array:
    """Return draws of each arm's metric, from draws of it in each cell."""
    return metric @ stratum_weights(model, sizes) if model._cells.strata else metric


def with_bootstrap(model: Any, means: Array, rng: np.random.Generator, scale: Any = np.asarray) -> Array:
    """Return draws of ``means``, with those of bootstrapped arms from their rows, on that ``scale``."""
    means = np.array(means)
    for arm in model._bootstrapped:
        means[:, arm] = scale(_bootstrap_mean(*_support(model, arm), len(means), rng))
    return means


def _support(model: Any, arm: int) -> tuple[Array, float]:
    """Return an arm's values, the farthest from their mean first, and the value of the bootstrap's prior."""
    values = model._values_of(np.equal(model.arms, model.names[arm], dtype=object).astype(bool))
    values, distinct = values[np.argsort(-np.abs(values - values.mean()))], np.unique(values)
    below = not model._positive and distinct[0] + distinct[-1] < 2 * values.mean()
    farthest, second = distinct[[0, 1] if below else [-1, -2]]
    reach, gaps = PRIOR_REACH[model.cautious_shapes]
    return values, values.mean() + reach * (farthest - values.mean()) + gaps * (farthest - second)


def bootstrap_model(values: Array, points: Array) -> pm.Model:
    """Return the PyMC model of the weights of ``points``, of all other ``values``, and of the prior's one."""
    import pymc as pm

    counts = [int(np.sum(values == point)) for point in points]
    counts += [len(values) - sum(counts)] if sum(counts) < len(values) else []
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", a=np.append(np.ones(len(counts)), PRIOR_WEIGHT))
        # The values that were seen have no prior weight, which is Haldane's limit of the Dirichlet.
        pm.Potential("haldane", -pm.math.log(weights[:-1]).sum())
        pm.Multinomial("counts", n=len(values), p=weights, observed=[*counts, 0])
    return model


def of_bootstrap(model: Any) -> Iterator[Answer]:
    """Yield the bootstrap's weights, for PyMC, and the moments of the points that stand for the values."""
    found, reference, powers = [], [], np.arange(9)[:, None]
    for place, (arm, mean) in enumerate(model._bootstrapped.items()):
        values, unseen = _support(model, arm)
        # On this scale no moment is near 0, so each keeps its digits.
        points, raw = (
            1 + (x - values.min()) / np.ptp(values) for x in (mean.points, np.append(values, unseen))
        )
        found.append([*points[:-1] ** powers @ mean.counts[:-1], points[-1], mean.counts[-1]])
        reference.append([*(np.sum(raw[:-1] ** power) for power in powers[:, 0]), raw[-1], PRIOR_WEIGHT])
        if place < _ARMS_IN_PYMC:
            weights, log_evidence = weights_of(values, far := np.unique(values[:_WEIGHTS_IN_PYMC]))
            name = f"the Bayesian bootstrap's weights in {model.names[arm]}"
            yield Evidence(name, log_evidence, Joint({"weights": weights}), bootstrap_model(values, far))
    yield Recomputed("the moments behind the Bayesian bootstrap", np.array(found), np.array(reference))


def ratio_terms(numerators: Array, denominators: Array) -> Array:
    """Return the ratio of the totals, plus each row's influence on it."""
    top, bottom = numerators.mean(), denominators.mean()
    return top / bottom * (1 + numerators / top - denominators / bottom)


def _bootstrap_mean(values: Array, unseen: float, size: int, rng: np.random.Generator) -> Array:
    """Return draws of the mean of ``values`` and the prior's one value, under Dirichlet weights."""
    far, near = values[:_WEIGHED], values[_WEIGHED:]
    points = np.append(far, unseen)
    weights = rng.gamma(np.append(np.ones(len(far)), PRIOR_WEIGHT), size=(size, len(points)))
    if not len(near):
        return weights @ points / weights.sum(axis=1)
    weight = rng.gamma(len(near), size=size)
    mean = rng.normal(near.mean(), near.std() / np.sqrt(len(near) + 1), size)
    return (weights @ points + weight * mean) / (weights.sum(axis=1) + weight)


def of_split(model: Any) -> Answer:
    """Hold the p-value of the split against SciPy's binomial and chi-squared distributions."""
    from scipy import stats

    def p_value(counts: Array) -> float:
        binomial = stats.binom(counts.sum(), model.split)
        tail = min(binomial.cdf(counts).min(), binomial.sf(counts - 1).min())
        return min(1, 2 * tail * (1 if len(counts) == 2 else len(counts)))

    traffic = model._traffic()[0]
    if np.any(traffic % 1):
        return Unchecked("the p-value of the split")
    p = p_value(traffic.sum(axis=1) if traffic.ndim > 1 else traffic)
    if traffic.ndim > 1:
        each = [max(p_value(column), 1e-300) for column in traffic.T]
        p = min(1, 2 * p, 4 * len(each) * min(each), 4 * stats.combine_pvalues(each).pvalue)
    return Recomputed("the p-value of the split", max(model.split_test.p_value, 1e-100), max(p, 1e-100))


def spelled(labels: list[Any]) -> list[str]:
    """Return labels as text; equal ones, such as 1 and 1.0, are written as the first was."""
    first: dict[Any, Any] = {}
    return [str(first.setdefault(label, label)) for label in labels]


def recount(
    sample: dict[str, list[Any]],
    outcome: str,
    counted: dict[str, Any],
    table: Array,
    count: Callable[..., Any],
) -> Answer:
    """Hold the ``table`` of ``counted`` cells against the ``count`` of each one's outcomes in ``sample``."""
    names = [name for name in ("arms", "strata") if name in sample]
    keys = list(zip(*(spelled(sample[name]) for name in names), strict=True))
    cells = list(zip(*(counted[name] for name in names), strict=True))
    outcomes: dict[tuple[str, ...], list[Any]] = {key: [] for key in cells + keys}
    for key, value in zip(keys, sample[outcome], strict=True):
        outcomes[key].append(value)
    reference = np.array([count(each) for each in outcomes.values()], dtype=float)
    found = np.zeros_like(reference)
    found[: len(cells)] = table
    return Recomputed(f"the counting of {len(keys):,} raw rows", found, reference)


def of_comparison(posterior: Any, metric_of: OfDraws) -> Iterator[Answer]:
    """Yield all that ``posterior`` says of the metric, which is a logarithm under a relative loss."""
    model, arms, logs = posterior.model, posterior.arms, posterior.comparison.relative_loss
    table, standing, sign = posterior.lifts().columns, posterior.standing, -1 if model.lower_is_better else 1
    shown, control = [arms.index(arm) for arm in table["arm"]], [arms.index(model.control)]
    size, last = posterior.comparison.draws, list[Any]([None, None])

    def expectation(name: str, value: Any, of_metric: Callable[[Array], Array], error: Any = None) -> Answer:
        value = np.asarray(value, dtype=float)
        if error is None:
            error = np.sqrt(np.nan_to_num(np.abs(value * (1 - value))) / (size or np.inf))

        def of_draws(values: Values, rng: np.random.Generator) -> Array:
            if last[0] is not values:
                last[:] = values, metric_of(values, rng)
            draws = of_metric(last[1])
            if not size:
                return draws
            # The value has a Monte Carlo error of its own. Terms that cancel add it to that of these draws.
            return draws + np.multiply.outer(np.resize([1, -1], len(draws)) * np.sqrt(len(draws)), error)

        return Expectation(name, value, of_draws)

    def best(m: Array) -> Array:
        top = sign * m == (sign * m).max(axis=1, keepdims=True)
        return top / top.sum(axis=1, keepdims=True)

    def loss(m: Array) -> Array:
        shortfall = (sign * m).max(axis=1, keepdims=True) - sign * m
        return 1 - np.exp(-shortfall) if logs else shortfall

    def own(m: Array) -> Array:
        return np.exp(m[:, control + shown]) if logs else m[:, control + shown]

    def lift(m: Array) -> Array:
        return own(m)[:, 1:] - own(m)[:, :1]

    def relative(m: Array) -> Array:
        return np.exp(m[:, shown] - m[:, control]) - 1 if logs else lift(m) / np.abs(m[:, control])

    def quantiles(name: str, of_metric: Callable[[Array], Array], read: list[Any], ends: Array) -> Answer:
        """The (3, arms) ``ends`` are at ``_LEVELS``, and the CDF and its complement say so too."""
        levels = np.transpose(
            [[*_LEVELS, d.cdf(x[0]), 1 - d.sf(x[2])] for d, x in zip(read, ends.T, strict=True)]
        )
        return expectation(
            name, levels, lambda m: _below(of_metric(m)[:, None], ends[[0, 1, 2, 0, 2]], levels)
        )

    yield expectation("prob_best", posterior.prob_best, best)
    yield expectation("expected_loss", posterior.expected_loss, loss, standing.expected_loss_error)
    if size:
        binomial = np.sqrt(posterior.prob_best * np.abs(1 - posterior.prob_best) / size + size**-2.0)
        yield Recomputed("prob_best_error", standing.prob_best_error, binomial)
        squares = size * standing.expected_loss_error**2 + posterior.expected_loss**2
        # Only the draws in which an arm loses say how large its losses are.
        error = squares * np.sqrt(_KURTOSIS / (1 + size * np.abs(1 - posterior.prob_best)))
        yield expectation("expected_loss_error", squares, lambda m: loss(m) ** 2, error)
    metrics = [posterior.metric(arms[arm]) for arm in control + shown]
    yield quantiles(
        f"each arm's {model.metric}", own, metrics, np.transpose([m.ppf(_LEVELS) for m in metrics])
    )
    for name, prefix, of_metric in (("the lift", "", lift), ("the relative lift", "relative_", relative)):
        lifts = [posterior.lift(arm, relative=bool(prefix)) for arm in table["arm"]]
        yield quantiles(
            name, of_metric, lifts, np.array([table[prefix + end] for end in ("lower", "lift", "upper")])
        )
        if np.isfinite(means := [each.mean() for each in lifts]).all():
            yield expectation(f"the mean of {name}", means, of_metric, [each.mean_error for each in lifts])
    yield expectation(
        "prob_better", table["prob_better"], lambda m: sign * m[:, shown] > sign * m[:, control]
    )
    if rope := model.rope:
        large = [posterior.prob_better(arm, by=rope) for arm in table["arm"]]
        yield expectation("prob_better by more than rope", large, lambda m: sign * lift(m) > rope)
        yield expectation("prob_equivalent", table["prob_equivalent"], lambda m: np.abs(lift(m)) <= rope)
    yield Recomputed("the numbers in the findings", np.array(_stated(posterior, table)), np.ones(3))


def _below(draws: Array, ends: Array, levels: Array) -> Array:
    """Return which draws lie below ``ends``. Those that round to an end count as far as its level needs."""
    tied = np.isclose(draws, ends, rtol=_ROUNDING, atol=1e-290)
    below = np.where(np.isnan(draws), np.nan, (draws < ends) & ~tied)
    return below + tied * np.clip(
        (np.nan_to_num(levels) - below.mean(axis=0)) / (tied.mean(axis=0) + 1e-300), 0, 1
    )


def _stated(posterior: Any, table: Any) -> list[bool]:
    """Return whether the findings follow from the numbers that have been checked."""
    best, advice = dict(zip(posterior.arms, posterior.prob_best, strict=True)), posterior.recommendation
    arm = posterior.challengers[0]
    row, text = list(table["arm"]).index(arm), " ".join(posterior.findings())
    middle, low, high = (figure(table[end][row]) for end in ("lift", "lower", "upper"))
    shares = [figure(100 * table[f"relative_{end}"][row]) for end in ("lift", "lower", "upper")]
    return [
        advice.action != "choose" or best[advice.arm] >= posterior.model.threshold,
        best[arm] == max(p for name, p in best.items() if name != posterior.model.control),
        all(number in text for number in (middle, low, high, *shares)),
    ]


def standardised(model: Any, totals: Array, sizes: Array) -> Array:
    """Return each arm's weighted mean over strata of its ``totals`` over its ``sizes``."""
    weights = dict(zip(model._cells.strata, stratum_weights(model, sizes), strict=True))
    size, cells = _cell_sizes(model, sizes), zip(model.arms, model.strata, strict=True)
    return arm_totals(model, totals * [weights[cell[1]] / (size[cell] or 1) for cell in cells])


def arm_totals(model: Any, column: Array) -> Array:
    """Return each arm's total of a ``column`` with an entry for each row."""
    totals = np.zeros(len(model.names))
    np.add.at(totals, positions(model.arms, model.names).astype(int), column)
    return totals
