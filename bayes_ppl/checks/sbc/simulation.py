"""One simulation: draw a truth and data, fit, thin, and rank."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.draws import arrays, mixing
from bayes_ppl.checks.draws.weights import weight_keys
from bayes_ppl.checks.identity.residual import flat
from bayes_ppl.checks.quantities import MisuseError, Quantity, evaluate
from bayes_ppl.checks.sbc.verdict import DENSITIES, OUT_OF_RANGE
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model
from bayes_ppl.core.protocols import Simulator
from bayes_ppl.samplers.fit import default_sampler

#: A sampler's chain is this many times the draws that are ranked. It is run again until they are independent.
THINNING = (5, 10, 20, 40)
#: A prior is tried this many times first. With a greater share lost, no number of simulations could "agree".
_TRIALS, _MOST_LOST = 40, 0.15
_BLOCK = 250_000


def ranked_names(simulator: Simulator) -> list[str]:
    """Return a label for each element of the variables, and then of the derived quantities."""
    labels = Joint({}, dims=simulator.dims, coords=simulator.coords)
    return [
        e for each in {**simulator.shapes, **simulator.derived}.items() for e in labels.element_names(*each)
    ]


class ModelSimulator(Simulator):
    """One of this package's models. Its data are the model with other observations and the same prior."""

    def __init__(self, model: Model) -> None:
        self.model, prior, posterior = model, model.prior_distribution(), model.solve()
        self.shapes = {name: prior.shapes[name] for name in posterior.names}
        self.derived = dict.fromkeys(DENSITIES, ())
        self.dims, self.coords = posterior.dims, posterior.coords

    def simulate(self, rng: np.random.Generator) -> tuple[Values, Model]:
        return self.model.simulate(rng)

    def derive(self, data: Model, values: Values) -> dict[str, Array]:
        size, step = len(next(iter(values.values()))), max(1, _BLOCK // max(1, data.observed.size))
        parts = (
            data.log_likelihood({n: v[i : i + step] for n, v in values.items()}) for i in range(0, size, step)
        )
        likelihood = np.concatenate([part.sum(axis=tuple(range(1, part.ndim))) for part in parts])
        return dict(zip(DENSITIES, (likelihood, data.prior_distribution().log_density(values)), strict=True))

    def given(self, data: Model) -> Model:
        return data


@np.errstate(all="ignore")
def require_drawable(simulator: Simulator) -> None:
    """Refuse a prior of which much overflows: what is left of it says nothing about a method."""
    rng, lost = np.random.default_rng(0), 0
    for _ in range(_TRIALS):
        try:
            if isinstance(simulator, ModelSimulator):
                drawn = [*simulator.model.prior_distribution().draw(1, rng).values()]
            else:
                truth, data = simulator.simulate(rng)
                drawn = [*truth.values(), *(data.values() if isinstance(data, Mapping) else ())]
            lost += any(np.asarray(x).dtype.kind == "f" and np.isinf(x).any() for x in drawn)
        except ArithmeticError:
            lost += 1
        except ValueError:
            continue  # Data out of range are counted in the run itself.
    require_few_lost(lost, _TRIALS)


def require_few_lost(lost: int, trials: int) -> None:
    """Refuse a prior if too many of its trial draws overflowed."""
    if lost > _MOST_LOST * trials:
        raise InputError(
            f"the prior cannot be drawn from: {lost} of {trials} draws went beyond the range of floating "
            "point, as those of InverseGamma(0.001, 0.001) do. Test under a narrower prior."
        )


@dataclass(frozen=True)
class Simulation:
    """Maps the number of a simulation to its ranks. The same number and seed give the same ranks anywhere."""

    simulator: Simulator
    engine: str | Callable[..., Any]
    quantities: Mapping[str, Quantity]
    draws: int
    seed: int

    def __call__(self, number: int, _: object = None) -> dict[str, Any]:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        try:
            # Far out in a prior, overflow is ordinary. What it spoils shows as NaN, and is counted.
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return self._run(rng)
        except MisuseError as error:
            raise InputError(*error.args) from error
        except Exception as error:
            return {"error": f"{type(error).__name__}: {str(error).strip().partition('\n')[0]:.200}"}

    def _run(self, rng: np.random.Generator) -> dict[str, Any]:
        try:
            truth, data = self.simulator.simulate(rng)
        except (ValueError, ArithmeticError) as error:
            return {"error": f"{OUT_OF_RANGE}: {str(error).partition('; got')[0]:.200}"}
        fit_rng = np.random.default_rng(rng.integers(2**63)) if callable(self.engine) else rng
        diverged = False
        for thinning in THINNING:
            draws, independent, diverging = self._fit(data, self.draws * thinning, fit_rng)
            diverged |= diverging
            size = len(next(iter(draws.values())))
            step = size // self.draws
            autocorrelated = not independent and _autocorrelated(flat(draws), step)
            if not autocorrelated or size < self.draws * thinning:
                break
        kept = np.linspace(0, size - 1, self.draws).astype(int) if size > self.draws else slice(None)
        values = {name: np.concatenate([[truth[name]], draws[name][kept]]) for name in self.simulator.shapes}
        own = {name: evaluate(name, f, values, data) for name, f in self.quantities.items()}
        columns = flat(values | self.simulator.derive(data, values) | own)
        if np.isnan(columns).any():
            labels = [*ranked_names(self.simulator), *own]
            raise ArithmeticError(f"{labels[np.isnan(columns).any(axis=0).argmax()]} is NaN")
        below, tied = (columns[1:] < columns[0]).sum(axis=0), (columns[1:] == columns[0]).sum(axis=0)
        ranks = below + rng.integers(tied + 1) if tied.any() else below
        # Ranks are coarse. A checkpoint also compares this, which any change in the fit or a density moves.
        witness = float(np.log1p(np.abs(np.nan_to_num(columns - columns[0]))).sum())
        flags = {"diverged": diverged, "autocorrelated": autocorrelated}
        return {"ranks": ranks.tolist(), **flags, "witness": witness}

    def _fit(self, data: Any, length: int, rng: np.random.Generator) -> tuple[Values, bool, bool]:
        """Return draws, whether they are known to be independent, and whether any diverged."""
        if self.engine == "exact":
            return data.solve().draw(self.draws, rng), True, False
        if self.engine == "pymc":
            fit = default_sampler(self.simulator.given(data), cores=1).sample(length, 1, rng)
            values = {name: fit.values[name][0] for name in self.simulator.shapes}
            return values, False, bool(np.any(fit.stats.get("diverging", False)))
        assert callable(self.engine)
        wanted = inspect.signature(self.engine).parameters
        answer = self.engine(data, **{k: v for k, v in {"draws": length, "rng": rng}.items() if k in wanted})
        return self._read(answer, rng)

    def _read(self, answer: Any, rng: np.random.Generator) -> tuple[Values, bool, bool]:
        if not isinstance(answer, Mapping) and not hasattr(answer, "posterior"):
            raise MisuseError(
                "the posterior function must return distributions or draws by variable name, or a DataTree; "
                f"got {answer!r:.60}."
            )
        given: Mapping[str, Any]
        given, stats = (answer, {}) if isinstance(answer, Joint) else arrays.unpack(answer)
        shapes = self.simulator.shapes
        if independent := isinstance(given, Joint) or not any(np.ndim(value) for value in given.values()):
            given, stats = as_joint(given).draw(self.draws, rng), {}
        if weighted := weight_keys([*given, *stats], shapes):
            raise MisuseError(f"the posterior function must resample weighted draws; got {weighted[0]}.")
        values, labels = {}, Joint({}, dims=self.simulator.dims, coords=self.simulator.coords)
        for name, shape in shapes.items():
            if not (keys := arrays.columns_of(name, given, list(shapes))):
                raise MisuseError(
                    f"the posterior function must give {name}; got {', '.join(map(str, given))}."
                )
            try:
                values[name] = arrays.find(name, shape, given, keys, labels).reshape(-1, *shape)
            except InputError as error:
                raise MisuseError(f"from the posterior function, {error}") from error
        sizes = {len(value) for value in values.values()}
        if len(sizes) > 1 or min(sizes) < self.draws:
            raise MisuseError(
                f"the posterior function must give {self.draws} or more draws, and equally many of each "
                f"variable; got {' and '.join(map(str, sorted(sizes)))}."
            )
        return values, independent, bool(np.any(arrays.diverging(stats)))


def _autocorrelated(chain: Array, lag: int) -> bool:
    """Say whether draws ``lag`` apart correlate beyond chance and by over 0.1, in level or in spread."""
    level = (np.add(*mixing.ranks(chain.T)).T - (len(chain) - 1)) / 2
    series = np.hstack([level, np.abs(level) - np.abs(level).mean(axis=0)])
    correlation = (series[lag:] * series[:-lag]).mean(axis=0) / (series * series).mean(axis=0)
    chance = -special.ndtri(0.002 / series.shape[1]) / np.sqrt(len(chain) - lag)
    return bool(np.any(correlation > max(0.1, chance)))
