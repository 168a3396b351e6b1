"""Simulation-based calibration: is a method right over the whole prior, and not just on one data set?"""

from __future__ import annotations

import inspect
import os
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.quantities import Quantities, as_quantities
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.checks.sbc.simulation import ModelSimulator, Simulation, ranked_names, require_drawable
from bayes_ppl.checks.sbc.verdict import judge
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError, Seed
from bayes_ppl.core.model import Model
from bayes_ppl.core.protocols import Simulator
from bayes_ppl.parallel.checkpoint import resume
from bayes_ppl.parallel.executor import check_workers, distribute

if TYPE_CHECKING:
    import pymc as pm

#: The most ranks, simulations times quantities, that a run may hold: 1 GB.
MOST_RANKS = 500_000_000
MOST_DRAWS = 9_999
#: The most draws times quantities in one fit. A sampler's chain can be 40 times as long, so it gets less.
MOST_VALUES = {"exact": 50_000_000, "sampler": 5_000_000}
#: From this many simulations on, all cores repay the seconds that each worker takes to start and compile.
_ALL_CORES_FROM = {"pymc": 500, "other": 5000}
_ENGINES = {"exact": "exact solver", "pymc": "PyMC sampler", "sampler": "model's own sampler"}


def sbc(
    model: Model | pm.Model | Simulator,
    engine: Literal["pymc", "sampler", "exact"] | Callable[..., Any] = "pymc",
    *,
    simulations: int = 1000,
    draws: int = 99,
    quantities: Quantities = None,
    level: float = 0.005,
    tolerance: float = 0.15,
    seed: Seed = None,
    workers: int | None = None,
    client: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> RankCalibration:
    """Draw truths from the prior, simulate data, fit, and test that each truth ranks uniformly in its fit.

    Parameters
    ----------
    model
        One of this package's models, a PyMC or NumPyro model, or a ``Simulator``. Its prior must be proper.
        Its observations only give the shape of the data.
    engine
        "exact"; "pymc" or "sampler", which both mean the sampler of the model's own language; or a
        posterior function. That takes the simulated data (a model of this package, or for a PyMC or
        NumPyro model a dictionary of observations), and ``rng`` and ``draws`` if it names them.
        It returns a claim as for ``verify``, a dictionary of draws, or a DataTree.
    draws
        How many posterior draws each truth is ranked among, after thinning.
    quantities
        More to rank, besides the variables, log likelihood and log prior: functions whose arguments name
        variables (or ``data``), and that return one number for one draw.
    level
        The rate of false alarms, over all quantities together. The true rate can be just under it.
    tolerance
        "Agree" needs the error in the ranks' CDF to be bounded by this.
    workers, client
        The number of local processes; or a Dask client, a scheduler's address or a ``concurrent.futures``
        executor. By default all local cores are used from 500 simulations with PyMC, and from 5,000 with
        any other engine. The ranks are the same either way.
    checkpoint
        A file that keeps finished simulations. Run again with it to resume, or to add simulations.

    Returns
    -------
    RankCalibration
        The verdict, its reasons, a row for each quantity, and the ranks.

    Examples
    --------
    >>> from bayes_ppl import BetaBinomial
    >>> sbc(BetaBinomial(successes=30, trials=50), "exact", simulations=500, seed=0).verdict
    'agree'
    """
    simulations = inputs.count("simulations", simulations, least=1)
    draws = inputs.count("draws", draws, least=9)
    if draws > MOST_DRAWS:
        raise InputError(f"draws must be at most {MOST_DRAWS:,}; got draws={draws}.")
    level, tolerance = inputs.probability("level", level), inputs.probability("tolerance", tolerance)
    workers = check_workers(workers, client)
    simulator = _simulator(model, engine)
    engine = "pymc" if engine == "sampler" else engine
    names = ranked_names(simulator)
    own = as_quantities(quantities, simulator.shapes, names)
    names += own
    inputs.within_limit({"simulations": simulations, "quantities": len(names)}, most=MOST_RANKS)
    most = MOST_VALUES["exact" if engine == "exact" else "sampler"]
    inputs.within_limit({"draws": draws, "quantities": len(names)}, most=most, advice="Take fewer draws.")
    require_drawable(simulator)
    # A Simulator of one's own gives a PyMC model to be fitted; a density brings a sampler with it.
    own_language = engine == "pymc" and hasattr(model, "log_density")
    method = "posterior function" if callable(engine) else _ENGINES["sampler" if own_language else engine]
    settings = {
        "check": "sbc",
        "model": model if isinstance(model, Model) else dict(simulator.shapes),
        "engine": method,
        "set of quantities": names,
        "number of draws": draws,
    }

    ranks = np.full((simulations, len(names)), -1, dtype=np.int16)
    diverged, autocorrelated = np.zeros((2, simulations), dtype=bool)
    errors: Counter[str] = Counter()
    with resume(checkpoint, settings, seed) as (store, number):
        results = distribute(
            Simulation(simulator, engine, own, draws, number),
            range(simulations),
            label="Simulations",
            block=10 if engine == "pymc" else 25,
            workers=workers,
            all_cores_from=_ALL_CORES_FROM["pymc" if engine == "pymc" else "other"],
            client=client,
            checkpoint=store,
            show=progress,
        )
        for i, result in results:
            if "error" in result:
                errors[result["error"]] += 1
            else:
                ranks[i], diverged[i] = result["ranks"], result["diverged"]
                autocorrelated[i] = result["autocorrelated"]
    return judge(
        names,
        ranks,
        draws=draws,
        level=level,
        tolerance=tolerance,
        errors=errors,
        diverged=diverged,
        autocorrelated=autocorrelated,
        engine=method,
        seed=number,
        notes=[f"Prior, held fixed: {model.describe_prior()}"] if isinstance(model, Model) else [],
    )


def _simulator(model: Any, engine: Any) -> Simulator:
    if callable(engine):
        arguments = inspect.signature(engine)
        try:
            arguments.bind(None, **{name: None for name in ("draws", "rng") if name in arguments.parameters})
        except TypeError as error:
            raise InputError(
                f"the posterior function must take the data, then at most rng and draws; got {arguments}."
            ) from error
    else:
        inputs.choice("engine", engine, list(_ENGINES))
    if isinstance(model, Model):
        return ModelSimulator(model)
    simulator = backends.simulator(model)
    if engine == "exact":
        raise InputError(
            "engine must be 'pymc' or a posterior function for a model of your own; got engine='exact'."
        )
    if not callable(engine) and type(simulator).given is Simulator.given:
        raise InputError(
            f"engine must be a posterior function for a Simulator without given; got engine={engine!r}."
        )
    return simulator
