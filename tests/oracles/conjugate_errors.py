"""A conjugate pair's errors against high precision."""

from __future__ import annotations

from typing import Any

import numpy as np

import bayes_ppl as bp
from tests.oracles.conjugate import exact

#: A predictive's centre is a float, so with data near 1e9 it lies up to 1e-7 of their sd from the true one.
TOLERANCES = {"log evidence": 1e-9, "posterior mean": 1e-9, "log predictive": 1e-5}


def _log_error(ours: Any, theirs: Any) -> float:
    return float(abs(float(ours) - theirs) / max(1, abs(theirs)))


def errors(model: bp.Model) -> dict[str, float]:
    """Return the error in each quantity. The predictive is that of the last row, given the others."""
    posterior = model.solve()
    evidence, mean = exact(model)
    marginal = posterior[posterior.names[-1]]
    ours = np.ravel(marginal.mode() if model.name.startswith("von") else marginal.mean())[0]
    sd = float(np.ravel(marginal.std())[0])
    found = {
        "log evidence": _log_error(posterior.log_evidence, evidence),
        "posterior mean": float(abs(ours - mean) / max(abs(mean), sd if sd < np.inf else 0, 1e-300)),
    }
    if len(model.observed) > 2:
        data = {name: getattr(model, name) for name, spec in model.specs.items() if spec.role == "data"}
        before = model.replace(**{name: column[:-1] for name, column in data.items()})
        design = {n: column[-1] for n, column in data.items() if n not in (model.outcome, "censored")}
        if model.observed.ndim == 2 and model.outcome == "counts":
            design = {"trials": model.observed[-1].sum()}
        predicted = before.solve().predictive(**design).logpdf(model.observed[-1])
        found["log predictive"] = _log_error(predicted, evidence - exact(before)[0])
    return found
