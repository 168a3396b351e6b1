"""A vector that is claimed one element at a time, each given its neighbour."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.checks.claims.functions import Conditional
from bayes_ppl.checks.normalised import require_valid
from bayes_ppl.checks.user_functions import takes
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.multivariate import Multivariate
from bayes_ppl.distributions.scipy_adapters import adapt

#: The arguments that take the element before and the element after; the second makes the chain run backwards.
_NEIGHBOURS = ("previous", "following")
_TRIALS = 7


def is_chain(item: Any) -> bool:
    """Return whether an entry of a claim is a function of a neighbour, or a list that holds functions."""
    if isinstance(item, list | tuple):
        return any(any(takes(each)) for each in item)
    return any(word in takes(item).words for word in (*_NEIGHBOURS, "index"))


class Steps:
    """The distribution of each element of ``name``, given its neighbour and any earlier variables."""

    quick = False

    def __init__(
        self, name: str, item: Any, earlier: Values, names: Sequence[str], shape: Shape | None
    ) -> None:
        listed = isinstance(item, list | tuple)
        if not listed and not shape:
            raise InputError(
                f"a Markov chain for {name} needs a vector of that name in the model, or else a list with "
                "an entry for each element."
            )
        items = item if listed else [item] * (shape or (0,))[0]
        words = {word for each in {id(x): x for x in items}.values() for word in takes(each).words} & {
            *_NEIGHBOURS
        }
        if len(words) > 1 or (not listed and name in takes(item).words):
            raise InputError(
                f"each element of {name} may depend on one neighbour, through an argument named previous, or "
                "else following; the element that has none gets None."
            )
        self.name, self._word = name, words.pop() if words else _NEIGHBOURS[0]
        self.order = range(len(items))[:: 1 if self._word == _NEIGHBOURS[0] else -1]
        self.steps: dict[int, Distribution | Conditional] = {}
        rng, trial = np.random.default_rng(0), dict(earlier)
        tried: dict[int, Conditional] = {}
        for place, index in enumerate(self.order):
            each = items[index]
            fixed = {"index": index} | ({} if place else {self._word: None})
            bound = _bound(each, fixed) if any(takes(each)) else each
            if id(each) in tried:
                # Trying a function on arrays takes a dozen calls, so one trial stands for all its steps.
                self.steps[index] = step = copy.copy(tried[id(each)])
                step.function = bound
                continue
            if any(takes(bound)):
                step = Conditional(name, bound, trial, [*names, self._word])
                self.steps[index], example, drawn = step, step.example, step.draw(trial, rng)
                tried |= {id(each): step} if place else {}
            else:
                self.steps[index] = example = _fixed(name, bound() if any(takes(each)) else each)
                drawn = example.draw(rng, (_TRIALS, *example.shape))
            trial[self._word] = drawn.astype(int if example.discrete else float)
        self.element = example
        conditionals = [step for step in self.steps.values() if isinstance(step, Conditional)]
        self.arguments = {p: p for step in conditionals for p in step.arguments if p != self._word}
        self.example = Chain(self, {}, ())

    def __call__(self, **parents: Array) -> Chain:
        return Chain(self, parents, next((x.shape[:1] for x in parents.values()), ()))

    def draw(self, values: Values, rng: np.random.Generator) -> Array:
        """Return a draw for each of the parents' ``values``."""
        chain = self(**{parent: values[parent] for parent in self.arguments})
        return chain.draw(rng, chain.shape)

    def given(self, index: int, neighbour: Array | None, parents: Values) -> Distribution:
        """Return the distribution of one element, for each row of ``neighbour`` and ``parents``."""
        step = self.steps[index]
        if isinstance(step, Distribution):
            return step
        known: dict[str, Any] = {**parents, self._word: neighbour}
        return step(**{parent: known[parent] for parent in step.arguments})


def _bound(function: Callable[..., Any], fixed: dict[str, Any]) -> Callable[..., Any]:
    """Return ``function`` without those of its arguments that are ``fixed``."""
    signature = inspect.signature(function)
    bound: Any = partial(function, **{word: x for word, x in fixed.items() if word in signature.parameters})
    bound.__signature__ = signature.replace(
        parameters=[each for word, each in signature.parameters.items() if word not in fixed]
    )
    return bound


def _fixed(name: str, item: Any) -> Distribution:
    distribution = adapt(name, item)
    if not isinstance(distribution, Distribution):
        raise InputError(f"each step of {name} must give a distribution; got {item!r:.60}.")
    require_valid(name, distribution)
    return distribution


class Chain(Multivariate):
    """The joint distribution of some ``steps``, for each row of their ``parents`` if they have any."""

    steps: Steps
    parents: Values
    rows: Shape
    has_marginals: ClassVar[bool] = False

    def __post_init__(self) -> None:
        element = self.steps.element
        vars(self).update(discrete=element.discrete, event_ndim=1 + len(element.shape))

    @property
    def order(self) -> range:
        """The elements, in the order in which they are drawn."""
        return self.steps.order

    @property
    def shape(self) -> Shape:
        return (*self.rows, len(self.order), *self.steps.element.shape)

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def marginal(self) -> Distribution:
        raise NotImplementedError("a Markov chain has no marginal distributions in closed form.")

    def _rows(self, x: Any) -> tuple[Array, Shape, Values]:
        """Return ``x`` with one leading axis, the axes that it had, and the parents of each row."""
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        lead = x.shape[: x.ndim - self.event_ndim]
        which = np.broadcast_to(np.arange(*self.rows or (1,)), lead or (1,)).ravel()
        return x.reshape(-1, *x.shape[len(lead) :]), lead, {n: v[which] for n, v in self.parents.items()}

    def _walk(self, rows: Array, parents: Values) -> Iterator[tuple[int, Distribution]]:
        neighbour = None
        for index in self.order:
            yield index, self.steps.given(index, neighbour, parents)
            neighbour = rows[:, index]

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        rows, lead, parents = self._rows(x)
        total = np.zeros(len(rows))
        for index, step in self._walk(rows, parents):
            terms = np.reshape(step.logpdf(rows[:, index]), (len(rows), -1)).sum(axis=1)
            # What a step says after an impossible neighbour does not count.
            total = np.where(total == -np.inf, total, total + terms)
        return total.reshape(lead)[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        rows, _, parents = self._rows(np.zeros(shape, dtype=int if self.discrete else float))
        rows = rows.copy()
        for index, step in self._walk(rows, parents):
            rows[:, index] = step.draw(rng, rows[:, index].shape)
        return rows.reshape(shape)

    def uniforms(self, x: Array) -> Array | None:
        if self.discrete:
            return None
        rows, _, parents = self._rows(x)
        found = np.empty(rows.shape)
        for index, step in self._walk(rows, parents):
            part = (step.uniforms if step.event_ndim else step.cdf)(rows[:, index])
            if part is None or np.shape(part) != rows[:, index].shape:
                return None
            found[:, index] = part
        return found.reshape(np.shape(x))
