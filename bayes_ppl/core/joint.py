"""A joint distribution written by the chain rule. Priors, posteriors and users' claims all take this form."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.display import Displayed, Section
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, Seed
from bayes_ppl.core.table import Table

if TYPE_CHECKING:
    import xarray as xr

#: Values of variables by name, each with one leading axis over draws.
type Values = Mapping[str, Array]
type Factor = Distribution | Callable[..., Distribution]


def end_to_end(chains: Mapping[str, Array]) -> dict[str, Array]:
    """Return (chain, draw, ...) arrays with one axis of draws."""
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in chains.items()}


class Joint(Mapping[str, Distribution], Displayed):
    """Variables in order, each with its distribution given the earlier ones.

    A factor is a distribution, or a function whose arguments name earlier variables. The function gets
    their draws (leading axis first) and returns a distribution whose shape also starts with that axis.
    ``joint[name]`` is a marginal: the factor if it needs nothing, or else the entry of ``marginals``,
    which may be a function without arguments to put off the work. ``dims`` names the axes of vector
    variables, and ``coords`` labels those axes.

    Where the chain rule is awkward, a subclass overrides ``log_density``, ``draw`` and ``names``; it may
    then list only some variables in ``factors``, each given all variables before it.
    """

    #: False where only the marginals are known, as for a claim that was loaded from a file.
    drawable: ClassVar[bool] = True

    def __init__(
        self,
        factors: Mapping[str, Factor],
        *,
        marginals: Mapping[str, Distribution | Callable[[], Distribution]] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        for name, factor in factors.items():
            if not (isinstance(factor, Distribution) or callable(factor)):
                raise inputs.InputError(
                    f"the factor for {name} must come from bp.distributions, or be a function that returns "
                    f"such a distribution; got {type(factor).__name__}."
                )
        self.factors = factors
        self.dims = dims or {}
        self.coords = coords or {}
        self._marginals = {name: f for name, f in factors.items() if isinstance(f, Distribution)} | {
            **(marginals or {})
        }

    @property
    def names(self) -> tuple[str, ...]:
        """Every variable, whether or not its marginal is known."""
        return tuple(self.factors)

    def __getitem__(self, name: str) -> Distribution:
        if name not in self._marginals:
            raise KeyError(f"no marginal is named {name!r}; there are {', '.join(self)}")
        marginal = self._marginals[name]
        if not isinstance(marginal, Distribution):
            marginal = self._marginals[name] = marginal()
        return marginal

    def __contains__(self, name: object) -> bool:
        return name in self._marginals

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.names if name in self._marginals)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def parents(self, name: str) -> tuple[str, ...]:
        """Return the variables that the factor of ``name`` takes."""
        factor = self.factors[name]
        return () if isinstance(factor, Distribution) else tuple(inspect.signature(factor).parameters)

    def given(self, name: str, values: Values) -> Distribution:
        """Return the distribution of ``name`` given the ``values`` of earlier variables."""
        factor = self.factors[name]
        if isinstance(factor, Distribution):
            return factor
        return factor(**{parent: values[parent] for parent in self.parents(name)})

    def log_density(self, values: Values) -> Array:
        """Return the joint log density of each draw in ``values``; ``-inf`` outside the support."""
        arrays = {name: np.asarray(values[name]) for name in self.names}
        total = np.zeros(len(arrays[self.names[0]]))
        for name in self.factors:
            # A factor is never asked about parents that are themselves impossible.
            possible = total > -np.inf
            if possible.any():
                kept = arrays if possible.all() else {key: array[possible] for key, array in arrays.items()}
                with np.errstate(invalid="ignore"):
                    terms = self.given(name, kept).logpdf(kept[name])
                    total[possible] += np.reshape(terms, (len(kept[name]), -1)).sum(axis=1)
        return total

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        """Return ``size`` independent draws of every variable."""
        values: dict[str, Array] = {}
        for name, factor in self.factors.items():
            distribution = self.given(name, values)
            shape = distribution.shape if distribution is factor else distribution.shape[1:]
            inputs.within_limit({"draws": size, f"elements of {name}": math.prod(shape)})
            values[name] = distribution.draw(rng, (size, *shape))
        return values

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of one draw of each variable."""
        return {name: value.shape[1:] for name, value in self.draw(1, np.random.default_rng(0)).items()}

    @property
    def draw_size(self) -> int:
        """How many numbers one draw holds."""
        return sum(map(math.prod, self.shapes.values()))

    def element_names(self, name: str, shape: Shape) -> list[str]:
        """Return a label such as ``theta[B]`` for each element of a variable, in flat order."""
        if not shape:
            return [name]
        dims = self.dims.get(name, [""] * len(shape))
        axes = [self.coords.get(dim, range(size)) for dim, size in zip(dims, shape, strict=True)]
        words = ([str(axis[i]) for i in range(size)] for axis, size in zip(axes, shape, strict=True))
        return [f"{name}[{', '.join(at)}]" for at in itertools.product(*words)]

    def summary(self, confidence: float = 0.95) -> Table:
        """Return the mean, sd, median and equal-tailed interval of every element of every variable."""
        names = [each for name, marginal in self.items() for each in self.element_names(name, marginal.shape)]
        return summary_table(names, described(self.values(), confidence), confidence)

    def to_tree(self, draws: Mapping[str, Array], **groups: Mapping[str, Array]) -> xr.DataTree:
        """Return (chain, draw, ...) arrays as ArviZ's ``posterior`` group, beside any other ``groups``."""
        from bayes_ppl.core.tree import to_tree

        return to_tree({"posterior": draws, **groups}, self.dims, self.coords)

    def sample(self, draws: int = 4000, seed: Seed = None) -> xr.DataTree:
        """Return ``draws`` independent draws as a DataTree, in four chains where that divides evenly."""
        draws = inputs.count("draws", draws, least=1)
        inputs.within_limit({"draws": draws, "variables": self.draw_size}, advice="Take fewer draws.")
        values = self.draw(draws, inputs.generator(seed))
        chains = next(n for n in (4, 2, 1) if draws % n == 0)
        return self.to_tree({name: v.reshape(chains, -1, *v.shape[1:]) for name, v in values.items()})

    def _sections(self) -> list[Section]:
        def line(name: str) -> str:
            if isinstance(known := self._marginals.get(name), Distribution):
                return f"{name} ~ {known!r}"
            return (
                f"{name}, given {', '.join(self.parents(name)) or 'nothing'}"
                if name in self.factors
                else name
            )

        return [[line(name) for name in dict.fromkeys([*self.names, *self])]]


def described(marginals: Iterable[Distribution], confidence: float) -> Array:
    """Return, as five rows, the mean, sd, median and ends of the interval of every element."""
    blocks = []
    for marginal in marginals:
        numbers = [marginal.mean(), marginal.std(), marginal.median(), *marginal.interval(confidence)]
        blocks.append([np.broadcast_to(number, marginal.shape).ravel() for number in numbers])
    return np.concatenate(blocks, axis=1, dtype=float)


def summary_table(names: Sequence[str] | Array, numbers: Array, confidence: float) -> Table:
    """Return the summary whose means, sds, medians and ends of intervals are the rows of ``numbers``."""
    columns = dict(zip(("mean", "sd", "median", "lower", "upper"), numbers, strict=True))
    note = f"lower and upper bound the central {100 * confidence:g}% interval."
    return Table({"variable": names, **columns}, [note], "sd", ("mean", "median", "lower", "upper"))
