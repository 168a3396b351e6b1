"""Predictive checks: do data simulated from the model look like the real data?"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.ppc.order import ORDER
from bayes_ppl.checks.ppc.result import PredictiveCheck
from bayes_ppl.checks.ppc.statistics import OwnStatistic, named_functions
from bayes_ppl.checks.ppc.subjects import Catalogued, Replicator, Subject
from bayes_ppl.checks.ppc.table import judge
from bayes_ppl.checks.ppc.tails import differ
from bayes_ppl.checks.result import Result
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import Model, Statistic
from bayes_ppl.core.progress import progress

if TYPE_CHECKING:
    import xarray as xr

type Function = Callable[..., Any]

#: Data sets are simulated about this many numbers at a time, and only their statistics are kept.
BLOCK = 250_000
#: Draws times statistics. Ranking them takes about 100 bytes for each.
MOST_VALUES = 10_000_000
_SHOWN_SETS, _SHOWN_POINTS = 40, 200


def ppc(
    model: Any,
    statistics: Mapping[str, Function] | Sequence[Function] | Function | None = None,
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
    model : Model, Result or pymc.Model
        A result of ``compare`` also supplies ``fit``. The posterior of a PyMC model comes from ``fit``, or
        else from ``derive`` or, where that refuses, from the sampler.
    statistics : function, or a list or dictionary of them, optional
        Each takes one data set (NaN where the real one is missing) and returns one number. Further
        arguments name variables, as in ``lambda x, mu: np.sum((x - mu) ** 2)``, and get one draw of each.
        By default, the model's own, with the trend and serial correlation of its residuals if its rows have
        an order, and a hierarchy of eight or more simulates new groups.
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
    inputs.choice("engine", engine, ("both", "exact", "pymc"))
    level, seed = inputs.probability("level", level), inputs.seed_number(seed)
    subject = _subject(model, prior, fit, engine, seed)
    functions, observed = _observe(subject, statistics)
    # With under 2 k / level, even data more extreme than every simulation could go unflagged.
    chosen = sum(not name.startswith(ORDER) for name in functions)
    least = math.ceil(max(4 * chosen, 2 * len(functions)) / level)
    if draws is None:
        draws = max(least, 1000, min(4000, 100_000_000 // subject.observed.size))
    draws = inputs.count("draws", draws, least=least)
    inputs.within_limit({"draws": draws, "statistics": len(functions)}, most=MOST_VALUES)

    engines = subject.engines(draws, least, {n for each in functions.values() for n in _variables(each)})
    runs = {name: _simulate(name, *each, functions, subject) for name, each in engines.items()}
    replicated = {name: run[0] for name, run in runs.items()}
    realised = {name: run[1] for name, run in runs.items()}
    first, paired, shown = next(iter(runs.values()))
    observed = {name: observed[name] if name in observed else _typical(name, paired) for name in functions}
    table, p_values, reasons = judge(observed, replicated, realised, level)
    flagged = tuple(name for name, p in zip(observed, p_values, strict=True) if p <= level)
    reasons += subject.notes

    count, free = np.count_nonzero(~np.isnan(subject.observed)), subject.free
    has_power = bool(prior or count > free or len(functions) > chosen)
    if not has_power:
        given = "one observation" if count == 1 else f"{count:,} observations for {free:,} parameters"
        reasons.append(f"With {given}, this check can find little but a conflict with the prior.")
    has_power = has_power and any(np.any(first[n] != paired.get(n, value)) for n, value in observed.items())
    if statistics is None and any(name.startswith(ORDER) for name in flagged):
        reasons.append("Trend and serial correlation take the rows in the order given.")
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
        flagged=flagged,
        reasons=tuple(reasons),
        table=table,
        observed=observed,
        replicated=replicated,
        engines_differ=engines_differ,
        quantiles=np.vstack([_sorted_values(subject.observed[None]), shown]),
        outcome=subject.heading or subject.outcome,
        seed=seed,
        has_power=has_power,
        realised=realised if paired else {},
        converged=subject.converged,
    )


def _subject(model: Any, *options: Any) -> Subject:
    if isinstance(model, Model):
        return Catalogued(model, *options)
    if not backends.is_model(model) or isinstance(model, Joint):
        raise InputError(
            "model must be a model, or the result of comparing one of this package's; "
            f"got {type(model).__name__}."
        )
    from bayes_ppl.checks.ppc.program import Program

    return Program(model, *options)


def _variables(function: Statistic) -> tuple[str, ...]:
    return function.variables if isinstance(function, OwnStatistic) else ()


def _observe(subject: Subject, own: Any) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the statistics that the real data define, and the values of those that take only data."""
    functions: dict[str, Any]
    if own is None:
        functions = subject.statistics()
    else:
        named = named_functions("statistics", own).items()
        functions = {name: OwnStatistic.of(name, f, subject.unpack, subject.shapes) for name, f in named}
    real = subject.observed[None]
    observed = {name: float(_apply(f, real)[0]) for name, f in functions.items() if not _variables(f)}
    undefined = [name for name, value in observed.items() if math.isnan(value)]
    if undefined and (own is not None or len(undefined) == len(observed)):
        raise _undefined(undefined[0], " Missing observations are NaN." if np.isnan(real).any() else "")
    for name in undefined:
        del functions[name], observed[name]
        subject.notes.append(f"The real data have no {name}, so it was left out.")
    return functions, observed


def _undefined(name: str, hint: str) -> InputError:
    return InputError(f"the statistic {name!r} must be defined on the real data; got NaN.{hint}")


def _typical(name: str, realised: Mapping[str, Array]) -> float:
    if (gaps := np.isnan(realised[name])).any():
        raise _undefined(name, f" That is at {gaps.sum():,} of {len(gaps):,} draws of the parameters.")
    return float(np.quantile(realised[name], 0.5, method="inverted_cdf"))


def _apply(function: Function, *arguments: Any) -> Array:
    # A statistic such as a ratio may be undefined in a data set. The result counts those.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(function(*arguments), dtype=float)


def _simulate(
    engine: str, simulator: Replicator, draws: int, functions: Mapping[str, Any], subject: Subject
) -> tuple[dict[str, Array], dict[str, Array], Array]:
    """Return the statistics of ``draws`` data sets, the realised ones, and a few of the sets sorted."""
    step = max(1, BLOCK // max(subject.observed.size, sum(map(math.prod, subject.shapes.values()))))
    replicated = {name: np.empty(draws) for name in functions}
    realised = {name: np.empty(draws) for name, function in functions.items() if _variables(function)}
    shown, every = [], max(1, draws // _SHOWN_SETS)
    with progress(f"Simulating data ({engine})", draws) as advance:
        for start in range(0, draws, step):
            values, data = simulator(start, min(start + step, draws))
            if len(few := data[-start % every :: every]):
                shown.append(_sorted_values(few))
            part, real = slice(start, start + step), np.broadcast_to(subject.observed, data.shape)
            for name, function in functions.items():
                if name in realised:
                    replicated[name][part] = _apply(function, data, values)
                    realised[name][part] = _apply(function, real, values)
                else:
                    replicated[name][part] = _apply(function, data)
            advance(len(data))
    return replicated, realised, np.vstack(shown)


def _sorted_values(data: Array) -> Array:
    ordered = np.sort(data.reshape(len(data), -1), axis=1)
    present = int(np.count_nonzero(~np.isnan(ordered[0])))
    return ordered[:, np.linspace(0, present - 1, min(present, _SHOWN_POINTS)).round().astype(int)]
