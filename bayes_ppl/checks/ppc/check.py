"""Predictive checks: do data simulated from the model look like the real data?"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.ppc.order import ORDER, order_statistics
from bayes_ppl.checks.ppc.result import PredictiveCheck
from bayes_ppl.checks.ppc.tails import adjusted, differ, mid_tails
from bayes_ppl.checks.result import Result
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.model import Model, Statistic, TooLongToSampleError
from bayes_ppl.core.pointwise import flat_draws
from bayes_ppl.core.progress import progress
from bayes_ppl.core.table import Table, figure
from bayes_ppl.samplers.fit import default_sampler, require_room

if TYPE_CHECKING:
    import xarray as xr

type OwnStatistic = Callable[[Array], Any]
type Replicator = Callable[[int, int], Array]

#: Data sets are simulated about this many numbers at a time, and only their statistics are kept.
BLOCK = 250_000
#: Draws times statistics. Ranking them takes about 100 bytes for each.
MOST_VALUES = 10_000_000
#: Among fewer groups none can lie 2.5 sd from their mean, and new ones would test only the spread's prior.
_LEAST_GROUPS = 8
_SHOWN_SETS, _SHOWN_POINTS = 40, 200


def ppc(
    model: Model | Result,
    statistics: Mapping[str, OwnStatistic] | Sequence[OwnStatistic] | OwnStatistic | None = None,
    *,
    engine: Literal["both", "exact", "pymc"] = "both",
    prior: bool = False,
    fit: xr.DataTree | None = None,
    draws: int | None = None,
    level: float = 0.05,
    seed: Seed = None,
) -> PredictiveCheck:
    """Simulate data sets from the posterior, or with ``prior`` from the prior, and compare statistics.

    Parameters
    ----------
    model : Model or Result
        A result of ``compare`` also supplies ``fit``.
    statistics : function, or a list or dictionary of them, optional
        Each takes one data set (NaN where the real one is missing) and returns one number. By default, the
        model's own, with the trend and serial correlation of its residuals if its rows have an order, and
        a hierarchy of eight or more simulates new groups.
    engine : {"both", "exact", "pymc"}
    prior : bool
    fit : DataTree, optional
        Draws for the PyMC engine, which otherwise samples.
    draws : int, optional
        The data sets that each engine simulates: 4,000, falling to 1,000 for long data.
    level : float
        A statistic is flagged if its p-value, two-sided and allowing for the others, is at most this.
    seed : int or Generator, optional

    Returns
    -------
    PredictiveCheck

    Examples
    --------
    >>> from bayes_ppl import GaussianMean
    >>> model = GaussianMean(x=[0.3, -1.1, 0.8, 0.1, -0.4, 9.0], noise_sd=1)
    >>> ppc(model, {"range": np.ptp}, engine="exact", seed=0).headline
    'The model does not fit the data: it misses the range.'
    """
    if isinstance(model, Result) and model.model is not None:
        fit = model.fit if fit is None else fit
        model = model.model
    if not isinstance(model, Model):
        raise InputError(
            f"model must be a model, or the result of comparing one; got {type(model).__name__}."
        )
    inputs.choice("engine", engine, ("both", "exact", "pymc"))
    level = inputs.probability("level", level)
    if np.isnan(model.observed).all():
        raise InputError(f"{model.outcome} must hold an observation for a predictive check; got none.")
    seed = inputs.seed_number(seed)
    exact_rng, pymc_rng = np.random.default_rng(seed).spawn(2)

    functions, observed, reasons = _observe(model, statistics)
    # With under 2 k / level, even data more extreme than every simulation could go unflagged.
    chosen = sum(name not in ORDER for name in functions)
    least = math.ceil(max(4 * chosen, 2 * len(functions)) / level)
    if draws is None:
        draws = max(least, 1000, min(4000, 100_000_000 // model.observed.size))
    draws = inputs.count("draws", draws, least=least)
    inputs.within_limit({"draws": draws, "statistics": len(functions)}, most=MOST_VALUES)

    joint = model.prior_distribution() if prior else model.solve()
    sizes = {name: math.prod(shape) for name, shape in joint.shapes.items()}
    # A group's own parameter follows its data, so only new groups can show that the population misfits.
    anew = []
    if not prior and statistics is None and model.observed.size >= _LEAST_GROUPS:
        anew = list(model.new_groups(joint.draw(1, np.random.default_rng(0))))
    if anew:
        reasons.append(
            f"Each simulated data set has new groups: {', '.join(anew)} is drawn from their population."
        )

    def from_exact(start: int, stop: int) -> Array:
        values = joint.draw(stop - start, exact_rng)
        values |= {name: model.new_groups(values)[name].draw(exact_rng, values[name].shape) for name in anew}
        return model.replicate(values, exact_rng)

    simulators: dict[str, tuple[Replicator, int]] = {}
    if engine != "pymc":
        simulators["exact"] = from_exact, draws
    if engine != "exact":
        try:
            if not prior and fit is None:
                _require_sampler_room(max(draws, 4000), sum(sizes.values()))
            simulators["pymc"] = _from_pymc(
                model, prior, fit, anew, draws, 1 if simulators else least, pymc_rng
            )
        except TooLongToSampleError as error:
            if not simulators:
                raise
            reasons.append(f"Only the exact engine was used: {error}")
    count = np.count_nonzero(~np.isnan(model.observed))
    free = sum(size for name, size in sizes.items() if name not in model.latent)
    has_power = bool(prior or count > free or len(functions) > chosen)
    if not has_power:
        given = "one observation" if count == 1 else f"{count:,} observations for {free:,} parameters"
        reasons.append(f"With {given}, this check can find little but a conflict with the prior.")
    size = max(model.observed.size, sum(sizes.values()))
    runs = {name: _simulate(name, *each, functions, size) for name, each in simulators.items()}
    replicated = {name: run[0] for name, run in runs.items()}

    table, p_values, found = _judge(observed, replicated, level)
    reasons = found + reasons
    if statistics is None and any(n in ORDER and p <= level for n, p in zip(observed, p_values, strict=True)):
        reasons.append("Trend and serial correlation take the rows in the order given.")
    first = next(iter(replicated.values()))
    has_power = has_power and any(np.any(first[name] != value) for name, value in observed.items())
    engines_differ = None
    if len(replicated) == 2:
        apart = [name for name in observed if differ(replicated["exact"][name], replicated["pymc"][name])]
        engines_differ = bool(apart)
        if apart:
            reasons.append(
                f"The two engines simulate different values of the {', '.join(apart)}: compare the "
                "engines before you trust this check."
            )
    return PredictiveCheck(
        kind="prior" if prior else "posterior",
        p_value=float(p_values.min()),
        level=level,
        flagged=tuple(name for name, p in zip(observed, p_values, strict=True) if p <= level),
        reasons=tuple(reasons),
        table=table,
        observed=observed,
        replicated=replicated,
        engines_differ=engines_differ,
        quantiles=np.vstack([_sorted_values(model.observed[None]), next(iter(runs.values()))[1]]),
        outcome=model.outcome,
        seed=seed,
        has_power=has_power,
    )


def named_functions(argument: str, given: Any) -> dict[str, Callable[..., Any]]:
    """Return functions by name, from a dictionary of them, a list or a single one."""
    if isinstance(given, Mapping):
        names, functions = list(given), list(given.values())
    else:
        functions = list(given) if isinstance(given, list | tuple) else [given]
        names = [getattr(function, "__name__", "<lambda>") for function in functions]
        names = [f"function {i + 1}" if name == "<lambda>" else name for i, name in enumerate(names)]
    if not functions or not all(map(callable, functions)):
        raise InputError(f"{argument} must be one or more functions; got {argument}={given!r:.60}.")
    return dict(zip(inputs.labels(argument, names, len(names)), functions, strict=True))


def _observe(model: Model, own: Any) -> tuple[dict[str, Statistic], dict[str, float], list[str]]:
    """Return the statistics that the real data define, their values there, and a word on any left out."""

    def over_each(name: str, function: OwnStatistic) -> Statistic:
        def statistic(data: Array) -> Array:
            values = [function(row) for row in data.copy()]
            if np.size(values[0]) != 1 or np.asarray(values[0]).dtype.kind not in "biuf":
                raise InputError(f"the statistic {name!r} must return one number; got {values[0]!r:.60}.")
            return np.array(values, dtype=float).reshape(len(data))

        return statistic

    notes: list[str] = []
    if own is None:
        of_order, notes = order_statistics(model)
        functions = model.statistics()
        functions |= {name: each for name, each in of_order.items() if name not in functions}
    else:
        functions = {name: over_each(name, f) for name, f in named_functions("statistics", own).items()}
    observed = {name: float(value[0]) for name, value in _apply(functions, model.observed[None]).items()}
    undefined = [name for name, value in observed.items() if math.isnan(value)]
    if undefined and (own is not None or len(undefined) == len(observed)):
        hint = " Missing observations are NaN." if np.isnan(model.observed).any() else ""
        raise InputError(f"the statistic {undefined[0]!r} must be defined on the real data; got NaN.{hint}")
    for name in undefined:
        del functions[name], observed[name]
        notes.append(f"The real data have no {name}, so it was left out.")
    return functions, observed, notes


def _apply(functions: Mapping[str, Statistic], data: Array) -> dict[str, Array]:
    # A statistic such as a ratio may be undefined in a data set. The result counts those.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return {name: np.asarray(function(data), dtype=float) for name, function in functions.items()}


def _require_sampler_room(draws: int, parameters: int) -> None:
    """Refuse to sample more numbers than can be held; the exact engine needs only a block at a time."""
    try:
        require_room(4, -(-draws // 4), parameters)
    except InputError as error:
        raise TooLongToSampleError(str(error)) from None


def _from_pymc(
    model: Model,
    prior: bool,
    fit: xr.DataTree | None,
    anew: list[str],
    draws: int,
    least: int,
    rng: np.random.Generator,
) -> tuple[Replicator, int]:
    with backends.double_precision():
        simulator = backends.simulator(model.to_pymc(), from_prior=prior)
    values = None
    if not prior:
        if fit is None:
            chains = default_sampler(model).sample(max(1000, -(-draws // 4)), 4, rng).values
            values = {name: value.reshape(-1, *value.shape[2:]) for name, value in chains.items()}
        else:
            values = flat_draws(fit, model)
        size = inputs.count("the number of draws in fit", len(next(iter(values.values()))), least=least)
        draws = min(size, draws)
        kept = np.linspace(0, size - 1, draws).astype(int)
        values = {name: value[kept] for name, value in values.items() if name not in anew}

    def simulate(start: int, stop: int) -> Array:
        block = values and {name: value[start:stop] for name, value in values.items()}
        data = simulator.replicate(block, stop - start, rng)[model.outcome]
        return model.as_recorded_for_pymc(_as_observed(model.observed, data), rng)

    return simulate, draws


def _as_observed(observed: Array, simulated: Array) -> Array:
    """Lay data sets out like the real one, whether PyMC observes every place or only those not missing."""
    present = ~np.isnan(observed.ravel())
    rows = simulated.reshape(len(simulated), -1)
    if present.all():
        return rows.astype(float, copy=False).reshape(-1, *observed.shape)
    data = np.full((len(rows), observed.size), np.nan)
    data[:, present] = rows[:, present] if rows.shape[1] == observed.size else rows
    return data.reshape(-1, *observed.shape)


def _simulate(
    engine: str, simulator: Replicator, draws: int, functions: Mapping[str, Statistic], size: int
) -> tuple[dict[str, Array], Array]:
    """Return each statistic of ``draws`` data sets, and the order statistics of a few of those."""
    step = max(1, BLOCK // size)
    values = {name: np.empty(draws) for name in functions}
    shown, every = [], max(1, draws // _SHOWN_SETS)
    with progress(f"Simulating data ({engine})", draws) as advance:
        for start in range(0, draws, step):
            data = simulator(start, min(start + step, draws))
            if len(few := data[-start % every :: every]):
                shown.append(_sorted_values(few))
            for name, value in _apply(functions, data).items():
                values[name][start : start + step] = value
            advance(len(data))
    return values, np.vstack(shown)


def _sorted_values(data: Array) -> Array:
    ordered = np.sort(data.reshape(len(data), -1), axis=1)
    present = int(np.count_nonzero(~np.isnan(ordered[0])))
    return ordered[:, np.linspace(0, present - 1, min(present, _SHOWN_POINTS)).round().astype(int)]


def _judge(
    observed: Mapping[str, float], replicated: Mapping[str, Mapping[str, Array]], level: float
) -> tuple[Table, Array, list[str]]:
    """Return the table, each statistic's adjusted p-value under the first engine, and sentences on them."""
    tails = {
        engine: np.array([mid_tails(np.append(observed[name], values[name])) for name in observed])
        for engine, values in replicated.items()
    }
    deciding = next(iter(replicated))
    p_values = adjusted(tails[deciding])
    intervals, findings, asides = [], [], []
    for name, p, tail in zip(observed, p_values, tails[deciding][:, 0], strict=True):
        simulated = replicated[deciding][name]
        defined = simulated[~np.isnan(simulated)]
        if len(defined) < len(simulated) / 2:
            raise InputError(
                f"the statistic {name!r} must be defined in most simulated data sets; "
                f"got NaN in {len(simulated) - len(defined):,} of {len(simulated):,}."
            )
        if len(defined) < len(simulated):
            asides.append(
                f"The {name} is undefined in {len(simulated) - len(defined):,} simulated data sets."
            )
        if np.all(defined == observed[name]):
            asides.append(f"The {name} is the same in every data set, so it tests nothing.")
        low, high = np.quantile(defined, [0.025, 0.975], method="inverted_cdf").tolist()
        intervals.append((low, high))
        if p <= level:
            value, low, high = (figure(x, (high - low) / 4) for x in (observed[name], low, high))
            findings.append(
                f"The {name} is too {'high' if tail < 0.5 else 'low'} for the model: {value} in the data, "
                f"against {low} to {high} in 95% of simulated data sets."
            )
    size = len(simulated)
    allowance = f", allowing for {len(observed)} statistics" if len(observed) > 1 else ""
    findings.append(
        f"The p-value is {p_values.min():.2g}{allowance}, from {size:,} simulated data sets; "
        f"{level:g} or less is flagged."
    )
    lower, upper = np.array(intervals).T
    with np.errstate(invalid="ignore"):
        columns: dict[str, Any] = {"statistic": list(observed), "observed": list(observed.values())}
        columns |= {"lower": lower, "upper": upper, "width": upper - lower}
    columns |= {f"tail_{engine}": each[:, 0] for engine, each in tails.items()}
    columns |= {"p_value": p_values, "flagged": p_values <= level}
    note = (
        "lower and upper bound 95% of simulated values. tail is the probability of a larger value than "
        "observed, plus half that of a tie. p_value is two-sided and allows for the other statistics."
    )
    table = Table(columns, notes=[note], spread="width", located=("observed", "lower", "upper"))
    return table, p_values, findings + asides
