"""Plain ``pm.sample``, as a user would call it."""

from __future__ import annotations

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError

from bayes_ppl.core.protocols import Run, Sampler, SamplerError

_STATS = ("diverging", "energy", "step_size")


class PlainSampler(Sampler):
    """PyMC chooses the step methods and their settings: NUTS where it can, else Metropolis or Gibbs."""

    name = "pm.sample"

    def __init__(self, model: pm.Model, form: str) -> None:
        self.model, self.form = model, form

    def sample(self, draws: int, chains: int, rng: np.random.Generator) -> Run:
        try:
            tree = pm.sample(
                draws,
                chains=chains,
                model=self.model,
                random_seed=rng,
                quiet=True,
                compute_convergence_checks=False,
            )
        except (SamplingError, RuntimeError, ValueError) as error:
            raise SamplerError(f"pm.sample failed: {str(error).strip().partition('\n')[0]}") from error
        values, stats = (tree[group].data_vars for group in ("posterior", "sample_stats"))
        if next(iter(values.values())).shape[:2] != (chains, draws):
            # pm.sample answers Ctrl-C with the draws so far.
            raise KeyboardInterrupt
        return Run(
            {name: x.values for name, x in values.items()}, {n: stats[n].values for n in _STATS if n in stats}
        )
