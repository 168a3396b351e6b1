"""One simulation: draw a truth and data, fit, thin, and rank."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.checks.sbc.verdict import DENSITIES, OUT_OF_RANGE
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model
from bayes_ppl.core.protocols import Simulator
from bayes_ppl.samplers.fit import default_sampler

#: A sampler's chain is this many times the draws that are ranked. It is run again until they are independent.
THINNING = (5, 10, 20, 40)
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


class _MisuseError(InputError):
    """A user's function broke its contract. That ends the run, whereas a fit that fails is counted."""


@dataclass(frozen=True)
class Simulation:
    """Maps the number of a simulation to its ranks. The same number and seed give the same ranks anywhere."""

    simulator: Simulator
    engine: str | Callable[..., Any]
    quantities: Mapping[str, Callable[..., Any]]
    draws: int
    seed: int

    def __call__(self, number: int, _: object = None) -> dict[str, Any]:
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        try:
            # Far out in a prior, overflow is ordinary. What it spoils shows as NaN, and is counted.
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return self._run(rng)
        except _MisuseError as error:
            raise InputError(*error.args) from error
        except Exception as error:
            return {"error": f"{type(error).__name__}: {str(error).strip().partition('\n')[0]:.200}"}

    def _run(self, rng: np.random.Generator) -> dict[str, Any]:
        try:
            truth, data = self.simulator.simulate(rng)
        except (ValueError, OverflowError) as error:
            return {"error": f"{OUT_OF_RANGE}: {str(error).partition('; got')[0]:.200}"}
        fit_rng = np.random.default_rng(rng.integers(2**63)) if callable(self.engine) else rng
        diverged = False
        for thinning in THINNING:
            draws, independent, diverging = self._fit(data, self.draws * thinning, fit_rng)
            diverged |= diverging
            size = len(next(iter(draws.values())))
            step = size // self.draws
            autocorrelated = not independent and _autocorrelated(_columns(draws), step)
            if not autocorrelated or size < self.draws * thinning:
                break
        kept = np.linspace(0, size - 1, self.draws).astype(int) if size > self.draws else slice(None)
        values = {name: np.concatenate([[truth[name]], draws[name][kept]]) for name in self.simulator.shapes}
        own = {name: _evaluate(name, f, values, data) for name, f in self.quantities.items()}
        columns = _columns(values | self.simulator.derive(data, values) | own)
        if np.isnan(columns).any():
            labels = [*ranked_names(self.simulator), *own]
            raise ArithmeticError(f"{labels[np.isnan(columns).any(axis=0).argmax()]} is NaN")
        below, tied = (columns[1:] < columns[0]).sum(axis=0), (columns[1:] == columns[0]).sum(axis=0)
        ranks = below + rng.integers(tied + 1) if tied.any() else below
        return {"ranks": ranks.tolist(), "diverged": diverged, "autocorrelated": autocorrelated}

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
        from bayes_ppl.checks.claim import as_joint

        independent = diverged = False
        if "posterior" in getattr(answer, "children", ()):
            diverged = "sample_stats" in answer.children and bool(
                np.any(answer["sample_stats"].get("diverging", 0))
            )
            chains = {
                n: v.transpose("chain", "draw", ...).values for n, v in answer["posterior"].data_vars.items()
            }
            answer = {name: value.reshape(-1, *value.shape[2:]) for name, value in chains.items()}
        if not isinstance(answer, Mapping):
            raise _MisuseError(
                "the posterior function must return distributions or draws by variable name, or a DataTree; "
                f"got {answer!r:.60}."
            )
        if isinstance(answer, Joint) or not any(np.ndim(value) for value in answer.values()):
            answer, independent = as_joint(answer).draw(self.draws, rng), True
        values = {}
        for name, shape in self.simulator.shapes.items():
            if name not in answer:
                raise _MisuseError(
                    f"the posterior function must give {name}; got {', '.join(map(str, answer))}."
                )
            value = np.asarray(answer[name])
            if value.ndim == len(shape) + 2 and value.shape[2:] == shape:
                value = value.reshape(-1, *shape)
            if value.shape[1:] != shape or not value.ndim or len(value) < self.draws:
                raise _MisuseError(
                    f"the posterior function must give {self.draws} or more draws of {name}, each of shape "
                    f"{shape}; got an array of shape {value.shape}."
                )
            values[name] = value
        if len(sizes := {len(value) for value in values.values()}) > 1:
            raise _MisuseError(
                f"the posterior function must give equally many draws of each variable; got {sizes}."
            )
        return values, independent, diverged


def _columns(values: Values) -> Array:
    return np.hstack([np.reshape(value, (len(value), -1)) for value in values.values()], dtype=float)


def _evaluate(name: str, function: Callable[..., Any], values: Values, data: Any) -> Array:
    """Return a user's quantity at each of ``values``, from one call for each."""
    wanted = inspect.signature(function).parameters
    fixed = {"data": data} if "data" in wanted and "data" not in values else {}
    used = {key: value for key, value in values.items() if key in wanted}
    results = [
        function(**fixed, **dict(zip(used, row, strict=True))) for row in zip(*used.values(), strict=True)
    ]
    if np.size(results[0]) != 1 or np.asarray(results[0]).dtype.kind not in "biuf":
        raise _MisuseError(f"the quantity {name!r} must return one number; got {results[0]!r:.60}.")
    return np.array(results, dtype=float)


def _autocorrelated(chain: Array, lag: int) -> bool:
    """Say whether draws ``lag`` apart correlate beyond chance and by over 0.1, in level or in spread."""
    from scipy.stats import rankdata

    level = rankdata(chain, axis=0) - (len(chain) + 1) / 2
    series = np.hstack([level, np.abs(level) - np.abs(level).mean(axis=0)])
    correlation = (series[lag:] * series[:-lag]).mean(axis=0) / (series * series).mean(axis=0)
    chance = -special.ndtri(0.002 / series.shape[1]) / np.sqrt(len(chain) - lag)
    return bool(np.any(correlation > max(0.1, chance)))
