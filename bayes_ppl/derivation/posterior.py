"""The posterior that ``derive`` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.display import Section
from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, Seed
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.pointwise import MOST_UNASKED
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import prose
from bayes_ppl.derivation.functions import of_function
from bayes_ppl.derivation.marginals import Marginal, Marginals
from bayes_ppl.derivation.solution import Solution, closed_steps

if TYPE_CHECKING:
    import xarray as xr


@np.errstate(all="ignore")
def marginal_of(marginals: Marginals, name: str) -> Marginal:
    """Return the marginal of a variable's free elements, or of a Deterministic."""
    space = marginals.space
    if name not in space.shapes:
        return of_function(marginals, lambda u: np.asarray(space.density.compute(space.natural(u)[0])[name]))
    index = space.index(name)
    if name not in space.ties:
        whole = not space.held[space.slices[name]].any()
        return marginals.coordinates(index.reshape(space.shapes[name]) if whole else index.squeeze())

    def value(u: Array) -> Array:
        return space.natural(u)[0][name]

    if (block := marginals.block_of(index)) and hasattr(block, "chart"):
        return marginals.of_block(block, index, value)
    return of_function(marginals, value)


class DerivedPosterior(Posterior):
    """A posterior that was worked out from a model's log density. Its ``model`` is None.

    Attributes
    ----------
    steps
        How it was reached, as lines such as "mu | tau ~ Normal" and "tau by quadrature".
    method
        "closed form", "enumeration", "quadrature" or "quasi-Monte Carlo".
    error
        An estimated bound on the error of the log evidence, and of each mean in posterior sds. Under
        quasi-Monte Carlo it is four times ``standard_error``, which is otherwise None.
    log_evidence
        None if the model drops constants. ``log_normaliser`` is the log of the density's integral even then,
        and ``normaliser_error`` bounds the error of both.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution, self._found = solution, dict[str, Marginal]()
        self._all = Marginals(solution)
        self.density, integral = solution.space.density, solution.integral
        self.log_normaliser, self.normaliser_error = integral.rule.log_total, solution.error
        self.standard_error: float | None = getattr(integral, "standard_error", None)
        summed = not solution.f.size and any(block.discrete for block in solution.blocks)
        self.method = "enumeration" if summed else integral.method
        super().__init__(
            None,  # type: ignore[arg-type]
            {},
            log_evidence=self.log_normaliser if self.density.normalised else None,
            marginals={name: partial(self._marginal, name) for name in self._every_name},
            dims=self.density.dims,
            coords=self.density.coords,
        )

    def _marginal(self, name: str) -> Distribution:
        if name not in self._found:
            self._found[name] = marginal_of(self._all, name)
        return self._found[name][0]

    @property
    def error(self) -> float:  # type: ignore[override]
        """The bound on the error, which grows if a mean that is asked for cannot be had so closely."""
        return self._all.error

    @property
    def names(self) -> tuple[str, ...]:
        """The free variables."""
        return tuple(self.density.shapes)

    @property
    def _every_name(self) -> tuple[str, ...]:
        return (*self.density.shapes, *self.density.deterministics)

    def __iter__(self) -> Iterator[str]:
        return iter(self._every_name)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The shape of each free variable."""
        return dict(self.density.shapes)

    @property
    def equations(self) -> tuple[str, ...]:
        """The model in LaTeX, one line for each statement."""
        return tuple(self.density.equations)

    @cached_property
    def steps(self) -> tuple[str, ...]:
        """The derivation, from the first conditional to the last integral."""
        solution = self._solution
        lines = closed_steps(solution.target)
        if solution.f.size:
            modes = f", over {len(solution.modes)} modes" if len(solution.modes) > 1 else ""
            lines.append(f"{solution.space.describe(solution.f.order)} by {solution.integral.method}{modes}")
        return tuple(lines)

    def error_of(self, name: str) -> float:
        """Return an estimated bound on the error of any probability that the marginal of ``name`` gives."""
        self[name]
        with np.errstate(all="ignore"):
            return self._found[name][1]()

    def log_density(self, values: Values) -> Array:
        """Return the posterior log density of each point: the model's, less the log of its integral."""
        found = self.density.evaluate({name: np.asarray(values[name]) for name in self.names})[0]
        return np.where(found < np.inf, found, -np.inf) - self.log_normaliser

    @np.errstate(all="ignore")
    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        """Return ``size`` independent draws of every free variable."""
        inputs.within_limit({"draws": size, "variables": self.draw_size})
        return self._solution.space.natural(self._solution.draw(size, rng))[0]

    def to_tree(self, draws: Mapping[str, Array], **groups: Mapping[str, Array]) -> xr.DataTree:
        """Return (chain, draw, ...) arrays as ArviZ's ``posterior`` group, with the Deterministics."""
        lead = np.shape(draws[self.names[0]])[:2] if set(self.names) <= set(draws) else None
        if lead and self.density.deterministics:
            flat = {name: np.reshape(draws[name], (-1, *shape)) for name, shape in self.shapes.items()}
            draws = {
                **draws,
                **{
                    n: x.reshape(*lead, *x.shape[1:])
                    for n, x in self.density.compute(flat).items()
                    if n not in draws
                },
            }
        return super().to_tree(draws, **groups)

    def sample(self, draws: int = 4000, seed: Seed = None, *, pointwise: bool | None = None) -> xr.DataTree:
        """Return independent draws of every variable and Deterministic, as ArviZ reads them.

        For a PyMC model, ``pointwise`` adds what ``loo`` and ``psense`` read; by default, if that is small.
        """
        tree = Joint.sample(self, draws, seed)
        if not (draws * self.density.data_size <= MOST_UNASKED if pointwise is None else pointwise):
            return tree
        inputs.within_limit(
            {"draws": draws, "observations": self.density.data_size}, advice="Take fewer draws."
        )
        if (groups := self.density.pointwise(tree["posterior"])) is not None:
            tree.update(groups)
        elif pointwise:
            raise inputs.InputError("pointwise needs a PyMC model, whose likelihood is known term by term.")
        return tree

    def _provenance(self) -> list[str]:
        error = (
            f"standard error {self.standard_error:.1e}"
            if self.standard_error
            else f"estimated error {self.error:.1e}"
        )
        evidence = (
            "not known, as the model drops constants"
            if self.log_evidence is None
            else prose(self.log_evidence)
        )
        return [f"Solved by {self.method}, {error}. Log evidence: {evidence}."]

    def _sections(self) -> list[Section]:
        return [["Derivation:", *(f"- {step}" for step in self.steps)], [self.summary()], self._provenance()]
