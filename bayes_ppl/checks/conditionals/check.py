"""Hold the conditionals of a Gibbs sampler against a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.collapse import collapse as integrate_out
from bayes_ppl.checks.conditionals import trial
from bayes_ppl.checks.conditionals.diagnosis import Diagnosis, diagnose
from bayes_ppl.checks.conditionals.restricted import Case
from bayes_ppl.checks.conditionals.result import ConditionalsCheck
from bayes_ppl.checks.conditionals.screen import MOST_VALUES
from bayes_ppl.checks.conditionals.states import find_states
from bayes_ppl.checks.conditionals.trial import Trial
from bayes_ppl.checks.conditionals.update import Update
from bayes_ppl.checks.correction import numbers
from bayes_ppl.checks.identity.check import MOST_DATA
from bayes_ppl.checks.result import Fault, Verdict
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.progress import progress as show_progress
from bayes_ppl.core.protocols import LogDensity, require_values
from bayes_ppl.core.table import Table

_VERDICTS: dict[bool | None, Verdict] = {True: "agree", False: "disagree", None: "inconclusive"}
_ORIGINS = {"posterior": "near the posterior", "prior": "from the prior", "far": "far out"}


def verify_conditionals(
    model: Any,
    conditionals: Mapping[Any, Any],
    *,
    collapse: Sequence[str] = (),
    data: Mapping[str, Any] | Callable[[np.random.Generator], Mapping[str, Any]] | None = None,
    problems: int = 5,
    start: Mapping[str, Any] | None = None,
    seed: Seed = None,
    progress: bool = True,
) -> ConditionalsCheck:
    """Say whether each of ``conditionals`` is the model's; for one that is not, give the right parameters.

    Parameters
    ----------
    model
        A PyMC model or a ``LogDensity``; or a function that builds one from the entries of ``data``.
    conditionals
        For any of the free variables, a function that returns its distribution given the rest. Its arguments
        name the variables that it depends on, and get one value of each. A function that takes ``index``
        gives that one element. A tuple of names is a block.
    collapse
        Variables to integrate out of every conditional that neither takes nor updates them.
    data
        Observations and prior settings by name, for any function that takes them. Or a function of a random
        generator that returns them, to check the formulas on that many random ``problems``.
    start
        Values that the model allows, if none is found without.
    progress
        Whether a long check shows its progress on standard error.

    Returns
    -------
    ConditionalsCheck
        The verdict, a line for each conditional, and the ``correction`` of each wrong one.

    Examples
    --------
    >>> import bayes_ppl as bp
    >>> from scipy import stats
    >>> model = bp.GammaPoisson(counts=[3, 5, 4], prior_shape=2, prior_rate=3).to_pymc()
    >>> bp.verify_conditionals(model, {"rate": lambda: stats.gamma(14, scale=1 / 6)}, seed=0).verdict
    'agree'
    """
    if not isinstance(conditionals, Mapping) or not conditionals:
        raise InputError(
            'conditionals must be a dictionary by variable name, such as {"mu": lambda variance: '
            f"scipy.stats.norm(...)}}; got {conditionals!r:.60}."
        )
    builds = callable(model) and not backends.is_model(model)
    if callable(data) and not builds:
        raise InputError("with random data, model must be a function that builds the model from them.")
    seed = inputs.seed_number(seed)
    rng, problems = np.random.default_rng(seed), inputs.count("problems", problems, least=1)
    collapse = [collapse] if isinstance(collapse, str) else list(collapse)

    def check(given: Any) -> tuple[LogDensity, ConditionalsCheck]:
        if not isinstance(given, Mapping):
            raise InputError(f"data must be, or return, a dictionary by name; got {given!r:.60}.")
        density = backends.log_density(model(**given) if builds and data is not None else model)
        inputs.within_limit(
            {"numbers in an array of data": density.data_size},
            most=MOST_DATA,
            advice="A formula can be checked on part of the data.",
        )
        updates = _updates(density, conditionals, given, collapse, rng)
        return density, replace(
            _check(density, updates, _start(density, start), seed, rng, progress), data=given
        )

    if not callable(data):
        density, result = check({} if data is None else data)
        notes = _about_constants(density) if result else ()
        return replace(
            result,
            reasons=(*result.reasons, *notes),
            not_checked=(*result.not_checked, "other data and priors"),
        )
    for problem in range(1, problems + 1):
        if not (result := check(data(rng))[1]):
            kept = {
                name: x
                for name, x in result.data.items()
                if isinstance(x, int | float | np.ndarray | np.number)
            }
            listed = ", ".join(
                f"{name} = {numbers(x)}" for name, x in kept.items() if np.asarray(x).dtype.kind in "iuf"
            )
            note = f"This was random problem {problem}, kept in result.data: {listed:.300}."
            return replace(result, reasons=(*result.reasons, note))
    return replace(result, checked=(*result.checked, f"{problems} random data sets and priors"))


def _about_constants(density: LogDensity) -> Iterator[str]:
    # Integers are left out, as most are sizes and indices.
    fixed = [array for array in map(np.asarray, density.constants) if array.dtype.kind == "f" and array.size]
    if plain := [str(value) for value in (0, 1) if any((array == value).all() for array in fixed)]:
        yield (
            f"The model has constants that are {' or '.join(plain)}, which can hide a missing term or "
            "factor. To try the formulas on random data and priors, pass a function as data."
        )


def _start(density: LogDensity, start: Mapping[str, Any] | None) -> dict[str, Any]:
    if start is not None and (not isinstance(start, Mapping) or set(start) - set(density.names)):
        raise InputError(
            f"start must be a dictionary of free variables ({', '.join(density.names):.300}); got "
            f"{start!r:.60}."
        )
    return require_values(
        "start must be a dictionary", start, {name: density.shapes[name] for name in start or ()}
    )


def _updates(
    density: LogDensity,
    conditionals: Mapping[Any, Any],
    data: Mapping[str, Any],
    collapse: Sequence[str],
    rng: np.random.Generator,
) -> list[Update]:
    if unknown := [name for name in collapse if name not in density.names]:
        raise InputError(
            f"collapse must name free variables ({', '.join(density.names):.300}); got {unknown[0]!r}."
        )
    collapsed = cache(lambda names: integrate_out(density, names, rng))
    return [Update(key, each, density, data, collapse, collapsed) for key, each in conditionals.items()]


def _check(
    density: LogDensity,
    updates: Sequence[Update],
    start: Mapping[str, Any],
    seed: int,
    rng: np.random.Generator,
    show: bool,
) -> ConditionalsCheck:
    states = find_states(density, updates, start, rng)
    cases = [trial.cases_for(update, states, rng) for update in updates]
    with show_progress("Conditionals", sum(map(len, cases)), show=show) as advance:
        trials = [trial.run(*each, states, rng, advance) for each in zip(updates, cases, strict=True)]
    wrong = {each.update.name: _diagnosis(each, states, rng) for each in trials if each.failing}
    doubts = list(_doubts(trials, states))
    verdict: Verdict = "disagree" if wrong else "inconclusive" if doubts else "agree"
    origins = [_ORIGINS[origin] for origin in dict.fromkeys(state.origin for state in states)]
    where = f"{', '.join(origins[:-1])} and {origins[-1]}"
    right = [each.update.name for each in trials if each.holds]
    held = [f"The density identity holds for {', '.join(right)}, at states {where}."] if right else []
    return ConditionalsCheck(
        verdict=verdict,
        reasons=(*(line for each in wrong.values() for line in each.lines), *doubts, *held),
        table=_table(trials),
        seed=seed,
        faults=tuple(each.fault for each in wrong.values()),
        checked=tuple(_subject(each.update) for each in trials if each.holds is not None),
        not_checked=tuple(_left_out(density, trials)),
        equations=tuple(density.equations),
        correction={name: each.correction for name, each in wrong.items() if each.correction},
        given={
            each.update.name: {name: each.failing.state[name][0] for name in each.update.given_names}
            for each in trials
            if each.failing
        },
        follows={name: each.follows for name, each in wrong.items()},
        missing={name: each.missing for name, each in wrong.items()},
        errors={each.update.name: _by_origin(each) for each in trials},
        identities={each.update.name: each.identity for each in trials if each.identity},
    )


def _diagnosis(found: Trial, states: Sequence[Case], rng: np.random.Generator) -> Diagnosis:
    assert found.failing
    if found.identity:
        return diagnose(found.update, found.failing, found.identity, states, rng)
    message = f"T{str(found.reason)[1:]} The model allows that state."
    return Diagnosis(Fault(found.update.name, "support", message), (message,))


def _subject(update: Update) -> str:
    apart = f", with {', '.join(update.collapsed)} integrated out" if update.collapsed else ""
    return f"the conditional of {'each element of ' if update.indexed else ''}{update.name}{apart}"


def _doubts(trials: Sequence[Trial], states: Sequence[Case]) -> Iterator[str]:
    for each in trials:
        if each.holds is None and each.untried and each.judged.mean() > 0.5:
            yield (
                f"{each.untried:,} of the {len(each.update.indices):,} elements of {each.update.name} were "
                "not checked, as they are too many or rounding hides them. Try a smaller model."
            )
        elif each.holds is None:
            yield (
                f"The conditional of {each.update.name} was not checked: at most states the log densities "
                "are NaN, infinite or lost to rounding. Centre or rescale the data."
            )
    conditioning = {n for each in trials for n in each.update.given_names if n not in each.update.names}
    first = states[0].state
    if stuck := [
        n
        for n in first
        if n in conditioning and first[n].size and all((s.state[n] == first[n]).all() for s in states)
    ]:
        yield f"Only one value of {', '.join(stuck)} was found that the model allows; give another as start."


def _left_out(density: LogDensity, trials: Sequence[Trial]) -> Iterator[str]:
    claimed = {name for each in trials for name in (*each.update.names, *each.update.collapsed)}
    if rest := [name for name in density.names if name not in claimed]:
        yield f"the conditional{'s' if len(rest) > 1 else ''} of {', '.join(rest):.300}"
    for name, support in density.supports.items():
        if support.discrete and MOST_VALUES <= np.max(np.subtract(support.upper, support.lower)) < np.inf:
            yield f"all but about {MOST_VALUES:,} values of {name}"
    for each in trials:
        if each.holds and (unjudged := np.sum(each.excess > 1)):
            yield (
                f"{unjudged:,} cases of {each.update.name} that look "
                "wrong, as rounding caused other such failures"
            )
        if each.undefined:
            yield f"{len(each.undefined)} extreme states, as {each.undefined[0].rstrip('.')}"
    yield "the code that draws from these distributions, and the order of its updates (see check_kernel)"


def _by_origin(found: Trial) -> dict[str, Any]:
    origins = np.array([case.origin for case in found.cases])
    return {
        str(origin): found.excess[(origins == origin) & found.judged] for origin in dict.fromkeys(origins)
    }


def _table(trials: Sequence[Trial]) -> Table:
    def typical(values: Any) -> float:
        return float(np.median(kept)) if len(kept := values[np.isfinite(values)]) else np.nan

    columns: dict[str, list[Any]] = {
        "conditional": [each.update.name for each in trials],
        "given": [", ".join(each.update.arguments) or "-" for each in trials],
        "verdict": [_VERDICTS[each.holds] for each in trials],
        "states": [int(each.judged.sum()) for each in trials],
        "wrong at": [
            0 if each.holds is not False else max(1, int((each.excess > 1).sum())) for each in trials
        ],
        "residual": [typical(each.spread[each.near]) for each in trials],
        "rounding": [typical(each.tolerance[each.near]) for each in trials],
    }
    note = (
        "residual is the typical range of log p - log q near the posterior; "
        "rounding is the range that rounding error allows."
    )
    return Table(columns, [note])
