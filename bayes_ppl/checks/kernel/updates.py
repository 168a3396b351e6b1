"""A user's code, run on a batch of states. Whatever it does to its arguments, ours stay as they were."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_ppl.checks.identity.residual import flat, take
from bayes_ppl.checks.kernel.source import Source
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values

type Step = Callable[[dict[str, Any], Any, np.random.Generator], Any]

#: The name of all the updates in turn, and of a step that is not split into updates.
SWEEP, WHOLE = "the sweep", "the step"


@dataclass
class Moved:
    """The states after an update. Where it ``failed``, the state is as before, and ``errors`` says why."""

    values: dict[str, Array]
    failed: Array
    errors: Counter[str] = field(default_factory=Counter)
    raised: Exception | None = None
    #: The entries of the state that are no variables of the model.
    extra: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Update:
    """The ``steps``, by name, in turn, on a state to which ``auxiliary`` has added its entries."""

    name: str
    steps: Mapping[str, Step]
    auxiliary: Step | None
    vectorised: bool

    def __call__(self, source: Source, values: Values, data: Values, rng: np.random.Generator) -> Moved:
        size = len(next(iter(values.values())))
        moved = Moved({name: x.astype(float) for name, x in values.items()}, np.zeros(size, dtype=bool))
        copies = {name: x.copy() for name, x in values.items()}
        calls: Any = [(slice(None), copies, source.handed(data, together=True))] if self.vectorised else None
        states = (dict(zip(copies, row, strict=True)) for row in zip(*copies.values(), strict=True))
        for row, state, given in calls or zip(range(size), states, source.handed(data), strict=True):
            try:
                self._advance(state, given, rng, values)
            except _MisuseError as error:
                raise InputError(*error.args) from None
            except Exception as error:
                moved.failed[row], moved.raised = True, error
                text = f"raised {type(error).__name__}: {str(error).strip().partition('\n')[0]:.200}"
                moved.errors[text] += size if self.vectorised else 1
            else:
                for name, column in moved.values.items():
                    value, shape = state.get(name), column.shape[not self.vectorised :]
                    if not (type(value) in (np.ndarray, np.float64) and value.shape == shape):
                        value = self._checked(name, value, shape)
                    column[row] = value
                if len(state) > len(values):
                    moved.extra |= state.keys() - values.keys()
        for name, column in moved.values.items():
            rows = column.reshape(size, -1)
            bad = {f"gave NaN or infinity for {name}": ~np.isfinite(rows).all(axis=1)}
            if values[name].dtype.kind != "f":
                whole = rows.astype(values[name].dtype) == rows
                bad[f"gave {name} a value that {values[name].dtype} cannot hold"] = ~whole.all(axis=1)
            for text, where in bad.items():
                moved.errors += Counter({text: int(np.count_nonzero(where & ~moved.failed))})
                moved.failed |= where
        for name, column in moved.values.items():
            column[moved.failed] = values[name][moved.failed]
            moved.values[name] = column.astype(values[name].dtype, copy=False)
        return moved

    def _advance(self, state: dict[str, Any], data: Any, rng: np.random.Generator, known: Values) -> None:
        if self.auxiliary is not None:
            more = self.auxiliary(state, data, rng)
            if not isinstance(more, Mapping) or any(more[n] is not state[n] for n in more if n in known):
                raise _MisuseError(
                    f"auxiliary must return a dictionary of entries that are no variables; got {more!r:.60}."
                )
            state.update(more)
        for name, step in self.steps.items():
            result = step(state, data, rng)
            if type(result) is dict or isinstance(result, Mapping):
                state.update(result)
            elif name in known and result is not None:
                state[name] = result
            elif result is not None:
                raise _MisuseError(
                    f"{spoken(name)} must return the next state, as a dictionary by variable name; "
                    f"got a {type(result).__name__}: {result!r:.60}."
                )

    def _checked(self, name: str, value: Any, shape: tuple[int, ...]) -> Array:
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.asarray(value, dtype=object)
        fits = array.shape == shape or np.squeeze(array).shape == tuple(n for n in shape if n != 1)
        if array.dtype.kind not in "biuf" or not fits:
            got = f"the shape {array.shape}" if array.dtype.kind in "biuf" else f"{value!r:.60}"
            raise InputError(f"{spoken(self.name)} must give {name} as numbers of shape {shape}; got {got}.")
        return array.reshape(shape)


class _MisuseError(Exception):
    """A step broke its contract, which ends the run. Its own errors are counted."""


def spoken(name: str) -> str:
    """Return how a sentence refers to an update."""
    return name if name in (SWEEP, WHOLE) else f"the update {name!r}"


def as_steps(step: Any, auxiliary: Any) -> dict[str, Step]:
    """Return a user's functions by name, and refuse any that cannot be called as a step."""
    steps = {str(name): each for name, each in step.items()} if isinstance(step, Mapping) else {WHOLE: step}
    if not steps:
        raise InputError("step must be a function, or a dictionary of named updates; got an empty one.")
    named = {spoken(name): each for name, each in steps.items()}
    for name, function in (named if auxiliary is None else named | {"auxiliary": auxiliary}).items():
        try:
            inspect.signature(function).bind(None, None, None)
        except TypeError as error:
            got = inspect.signature(function) if callable(function) else f"{function!r:.60}"
            raise InputError(f"{name} must be a function of (state, data, rng); got {got}.") from error
        except ValueError:
            continue  # Compiled code may not tell its signature.
    return steps


def plan(whole: Update, source: Source, values: Values, data: Values) -> list[Update]:
    """Return what to test, after a trial on these draws: each update alone, and then the ``whole``.

    An update that reads an entry which earlier ones add to the state is tested together with them.
    """

    def error_of(update: Update) -> Exception | None:
        moved = update(source, values, data, np.random.default_rng(0))
        return moved.raised if moved.failed.all() else None

    if (error := error_of(whole)) is not None:
        hint = ""
        if isinstance(error, KeyError):
            given = source.handed(take(data, slice(1)))[0]
            hint = f" The state holds {', '.join(values):.200}"
            hint += f", and the data {', '.join(map(str, given)):.200}" if isinstance(given, Mapping) else ""
            hint += ". Pass auxiliary= to add other entries to the state."
        raise InputError(
            f"step must run on draws from the model; in every trial it raised {error!r:.200}.{hint}"
        ) from error
    alone: list[Update] = []
    for name, step in whole.steps.items() if len(whole.steps) > 1 else ():
        update = replace(whole, name=name, steps={name: step})
        while alone and error_of(update) is not None:
            last = alone.pop()
            update = replace(whole, name=f"{last.name} + {update.name}", steps={**last.steps, **update.steps})
        alone.append(update)
    return [*alone, whole] if len(alone) > 1 else alone or [whole]


def ignores_data(update: Update, source: Source, values: Values, data: Values) -> bool:
    """Say whether ``update`` gives the same states when the data sets are swapped among them."""
    swapped = {name: np.roll(array, 1, axis=0) for name, array in data.items()}
    own, other = (update(source, values, each, np.random.default_rng(0)) for each in (data, swapped))
    return np.array_equal(flat(own.values), flat(other.values))
