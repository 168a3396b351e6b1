"""A distribution that is known only through chains of draws, and the variables that two such share."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_ppl.checks.draws.sources import BOOKKEEPING
from bayes_ppl.checks.draws.weights import WEIGHTS
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, end_to_end
from bayes_ppl.distributions.empirical import Empirical

_ELEMENT = re.compile(r"([^\[]+)\[(.+)\]|(.+?)\.(\d+(?:\.+\d+)*)\.?")


class Sampled(Joint):
    """``chains`` holds (chain, draw, ...) arrays by name. There is no density."""

    def __init__(self, chains: Mapping[str, Array], **labels: Any) -> None:
        self.chains, self.flat = chains, end_to_end(chains)
        super().__init__({}, marginals={name: Empirical(x) for name, x in self.flat.items()}, **labels)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.chains)

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        rows = rng.integers(len(self.flat[self.names[0]]), size=size)
        return {name: x[rows] for name, x in self.flat.items()}


def blank(shapes: Mapping[str, Shape], **labels: Any) -> Sampled:
    """Return names, shapes and labels alone, by which to read draws."""
    return Sampled({name: np.zeros((1, 1, *shape)) for name, shape in shapes.items()}, **labels)


class _Axis(NamedTuple):
    size: int
    name: str = ""
    labels: Sequence[Any] = ()


def _axis(labels: Sequence[Any], name: str = "") -> _Axis:
    """Labels that count from 0 or 1 are mere positions."""
    texts = set(map(str, labels))
    counted = any(texts == {str(start + i) for i in range(len(labels))} for start in (0, 1))
    return _Axis(len(labels)) if counted else _Axis(len(labels), name, list(labels))


def axes_in(given: Mapping[str, Any]) -> dict[str, list[_Axis]]:
    """Return the axes of each variable that ``given`` holds, whole or as columns such as theta[1]."""
    arrays = {
        key: x if hasattr(x, "dtype") else np.asarray(x, dtype=object)
        for key, x in given.items()
        if isinstance(key, str) and not BOOKKEEPING.fullmatch(key) and not WEIGHTS.fullmatch(key)
    }
    arrays = {
        key: x
        for key, x in arrays.items()
        if x.ndim and (x.dtype.kind in "biuf" or (x.size and isinstance(np.ravel(x)[0], int | float)))
    }
    lead = min([2, *(x.ndim for x in arrays.values())])
    found: dict[str, list[_Axis]] = {}
    columns: dict[str, dict[str, list[str]]] = {}
    for key, x in arrays.items():
        if hasattr(x, "dims") and "draw" in x.dims:
            dims = [dim for dim in x.dims if dim not in ("chain", "draw")]
            found[key] = [_axis(x[dim].values, dim) for dim in dims]
        else:
            found[key] = [_Axis(size) for size in x.shape[lead:]]
        if not found[key] and (match := _ELEMENT.fullmatch(key)):
            index = match[2].split(",") if match[1] else re.split(r"\.+", match[4])
            columns.setdefault(match[1] or match[3], {})[key] = [text.strip(" '\"") for text in index]
    for name, indices in columns.items():
        axes = [_axis(list(dict.fromkeys(axis))) for axis in zip(*indices.values(), strict=False)]
        if name not in found and math.prod(axis.size for axis in axes) == len(indices):
            found = {
                (name if key in indices else key): axes if key in indices else own
                for key, own in found.items()
            }
    return found


def shared(first: Mapping[str, list[_Axis]], second: Mapping[str, list[_Axis]]) -> Sampled:
    """Return the variables of both, each with the axes of whichever says more about them."""
    shapes, dims, coords = {}, dict[str, list[str]](), dict[str, Sequence[Any]]()
    for name in filter(second.__contains__, first):
        axes = max(second[name], first[name], key=lambda own: (len(own), sum(bool(a.labels) for a in own)))
        shapes[name], dims[name] = tuple(axis.size for axis in axes), []
        for i, axis in enumerate(axes):
            free = axis.name and coords.get(axis.name, axis.labels) == axis.labels
            dims[name].append(axis.name if free else f"{name}_dim_{i}")
            coords |= {dims[name][-1]: axis.labels} if axis.labels else {}
    if not shapes:
        raise InputError(
            f"the two sets of draws must share a variable; got {', '.join(first) or 'nothing':.200} and "
            f"{', '.join(second) or 'nothing':.200}."
        )
    return blank(shapes, dims=dims, coords=coords)
