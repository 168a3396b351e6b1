"""Sample a model's PyMC counterpart."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.joint import end_to_end
from bayes_ppl.core.model import Counterpart, Model
from bayes_ppl.core.pointwise import with_pointwise
from bayes_ppl.core.progress import progress
from bayes_ppl.core.protocols import LogDensity, Run, Sampler, Variables, next_acceptance

if TYPE_CHECKING:
    import xarray as xr

AS_WRITTEN, TEXTBOOK = "the model as written", "the textbook model"
_TUNING_STEPS = 400
#: The size of a population, and the sweeps in each window of its warm-up.
_FEWEST_CHAINS, _WINDOWS = 16, (25, 25, 50, 100, 200)
#: About how many statistics a sampler keeps with each draw, those of its tuning steps included.
_STATISTICS = 20
#: A run holds each number about three times over.
MOST_NUMBERS = 100_000_000


@dataclasses.dataclass
class CounterpartSampler(Sampler):
    """nutpie's NUTS, or SMC, as a ``Counterpart`` asks. Variables that it leaves out are drawn afterwards."""

    counterpart: Counterpart
    cores: int | None = None
    form: str = AS_WRITTEN

    def __post_init__(self) -> None:
        asked = self.counterpart.sampler
        self._smc = asked == "smc" or (asked == "auto" and bool(self.counterpart.model.discrete_value_vars))
        self.name = "SMC" if self._smc else "nutpie"

    def sample(self, draws: int, chains: int, rng: np.random.Generator) -> Run:
        with nullcontext() if self.form == AS_WRITTEN else backends.double_precision():
            return self._sample(draws, chains, rng)

    def _sample(self, draws: int, chains: int, rng: np.random.Generator) -> Run:
        model, complete, seed = self.counterpart.model, self.counterpart.complete, int(rng.integers(2**63))
        if self._smc:
            from bayes_ppl.samplers.smc import sampler as smc

            run = smc.sample(model, draws=draws, chains=chains, seed=seed)
        else:
            from bayes_ppl.samplers import nutpie

            options: dict[str, Any] = {"tune": _TUNING_STEPS, "target_accept": self.counterpart.target_accept}
            # Only a rewritten model has Deterministics in place of variables. A user's may be very large.
            options |= {"cores": self.cores, "deterministics": self.form != AS_WRITTEN}
            run = nutpie.sample(model, draws=draws, chains=chains, seed=seed, **options)
        if complete is None:
            return run
        filled = complete(end_to_end(run.values), rng)
        more = {name: a.reshape(chains, draws, *a.shape[1:]) for name, a in filled.items()}
        return Run({**run.values, **more}, run.stats)

    def left_out(self, names: Sequence[str]) -> list[str]:
        """Return those of ``names`` that are filled in afterwards."""
        sampled = {variable.name for variable in self.counterpart.model.unobserved_RVs}
        return [name for name in names if name not in sampled]

    def stricter(self) -> Sampler | None:
        rate = next_acceptance(self.counterpart.target_accept)
        if rate is None:
            return None
        return dataclasses.replace(
            self, counterpart=dataclasses.replace(self.counterpart, target_accept=rate)
        )


@dataclasses.dataclass
class _PopulationSampler(Sampler):
    """MCMC that needs only a log density. More chains are tuned together than are kept."""

    density: LogDensity
    name = "population MCMC"
    form = AS_WRITTEN

    def sample(self, draws: int, chains: int, rng: np.random.Generator) -> Run:
        from bayes_ppl.samplers.population import Population

        population = Population(self.density, max(chains, _FEWEST_CHAINS), rng)
        with progress("Sweeps", sum(_WINDOWS) + draws) as advance:
            population.warm_up(_WINDOWS, advance)
            visited = population.run(draws, advance)
        return Run(population.values(visited[rng.permutation(len(visited))[:chains]]))


def has_sampler(model: Any) -> bool:
    """Say whether ``model`` is one of this package's, or is in a language that can sample it."""
    if isinstance(model, Model) or backends.is_pymc(model):
        return True
    return hasattr(model, "sampler") and model.sampler() is not None


def default_sampler(model: Any, cores: int | None = None) -> Sampler:
    """Return the sampler for one of this package's models, that of a model's language, or a general one."""
    if isinstance(model, Model):
        with backends.double_precision():
            counterpart = model.counterpart()
        own = type(model).counterpart is not Model.counterpart
        rewritten = own and (counterpart.complete or counterpart.model.deterministics)
        return CounterpartSampler(counterpart, cores, "a rewritten model" if rewritten else TEXTBOOK)
    if backends.is_pymc(model):
        from bayes_ppl.backends.pymc.flat import has_gradient

        model = backends.ordinary(model)
        smooth = not model.discrete_value_vars and has_gradient(model)
        return CounterpartSampler(Counterpart(model, "nuts" if smooth else "smc"), cores)
    density = backends.log_density(model)
    return density.sampler() or _PopulationSampler(density)


def plain_sampler(model: object) -> Sampler:
    """Return ``pm.sample`` on the textbook form of one of this package's models, or on a PyMC model."""
    if not isinstance(default_sampler(model), CounterpartSampler):  # refuses data too long to sample
        raise InputError("sampler='pymc' needs a PyMC model; leave sampler out to use the model's own.")
    from bayes_ppl.samplers.pymc import PlainSampler

    return (
        PlainSampler(model.to_pymc(), TEXTBOOK)
        if isinstance(model, Model)
        else PlainSampler(model, AS_WRITTEN)
    )


def require_room(chains: int, draws: int, elements: int) -> None:
    """Refuse a run whose draws, with their tuning steps and statistics, would not fit in memory."""
    sizes = {
        "chains": chains,
        "draws with tuning": draws + _TUNING_STEPS,
        "numbers a draw": elements + _STATISTICS,
    }
    inputs.within_limit(sizes, most=MOST_NUMBERS, advice="Take fewer draws or chains.")


def to_tree(run: Run, variables: Variables, model: Model | None) -> xr.DataTree:
    """Return the draws of ``variables`` as a DataTree, beside the observations of any ``model``."""
    from bayes_ppl.core.tree import to_tree

    observed = {model.outcome: np.array(model.observed)} if model else {}
    values = {name: run.values[name] for name in variables.shapes}
    groups = {"posterior": values, "sample_stats": run.stats, "observed_data": observed}
    return to_tree(groups, variables.dims, variables.coords)


def fit(
    model: Any, *, draws: int = 1000, chains: int = 4, seed: Seed = None, pointwise: bool | None = None
) -> xr.DataTree:
    """Sample a model. Nothing is checked, not even convergence: ``compare`` does that.

    The first call compiles; later calls with other data or priors do not.

    Parameters
    ----------
    model
        One of this package's models, whose PyMC counterpart is sampled, or your own: a PyMC model, or what
        ``from_numpyro``, ``from_stan`` or ``from_function`` returns.
    draws, chains
        The draws in each chain, and the number of chains.
    pointwise
        For one of this package's models, as for ``Posterior.sample``.

    Returns
    -------
    xarray.DataTree
        The draws of every free variable, with the sampler's statistics.
    """
    draws, chains = inputs.count("draws", draws, least=1), inputs.count("chains", chains, least=1)
    require_room(chains, draws, 1)
    sampler, own = default_sampler(model), model if isinstance(model, Model) else None
    if own is None and pointwise:
        raise InputError("pointwise needs one of this package's models; use pm.compute_log_likelihood.")
    variables: Variables
    if not isinstance(sampler, CounterpartSampler):
        variables = backends.log_density(model)
    else:
        from bayes_ppl.backends.pymc.density import PyMCVariables

        rewritten = own and type(own).counterpart is not Model.counterpart
        variables = PyMCVariables(model.to_pymc() if rewritten else sampler.counterpart.model)
    require_room(chains, draws, sum(map(math.prod, variables.shapes.values())))
    tree = to_tree(sampler.sample(draws, chains, inputs.generator(seed)), variables, own)
    return with_pointwise(tree, own, pointwise) if own else tree
