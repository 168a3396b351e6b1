"""The answer of an analysis as plain data: what ``--json`` prints, and what result.json begins with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core.posterior import Posterior

if TYPE_CHECKING:
    from bayes_ppl.checks.result import Result
    from bayes_ppl.io.results.record import Record


def exact_answer(posterior: Posterior, confidence: float = 0.95) -> dict[str, Any]:
    """Return the model's name, its prior and its exact answer; of a derived posterior, the steps."""
    model = posterior.model

    def fields(role: str) -> dict[str, Any]:
        values = {name: getattr(model, name) for name, spec in model.specs.items() if spec.role == role}
        return {name: value for name, value in values.items() if np.size(value) <= 1000}

    about: dict[str, Any] = {"model": None, "steps": posterior.steps, "equations": posterior.equations}
    if model is not None:
        prior = {"description": model.describe_prior(), "scaled_from_data": model.scaled_from_data}
        about = {
            "model": model.name,
            "prior": prior | {"fields": fields("prior")},
            "settings": fields("setting"),
        }
    return about | {
        "method": posterior.method,
        "numerical_error": posterior.error,
        "log_evidence": posterior.log_evidence,
        "findings": posterior.findings(),
        "conclusion": posterior.conclusion(),
        "confidence": confidence,
        "summary": posterior.summary(confidence),
        "tables": posterior.tables(),
    }


def result_answer(result: Result) -> dict[str, Any]:
    """Return the verdict with its grounds, and then the exact answer if there is a model."""
    return {
        **(_pick(result, "verdict cause reasons faults checked not_checked sampler form seed") or {}),
        **({"claim": result.claim_lines, "correction": _correction(result)} if result.subject else {}),
        **({"marginals": result.marginal_table} if result.marginal_table else {}),
        **({"derived_log_evidence": found} if (found := result.derived_log_evidence) is not None else {}),
        "identity": _pick(result.identity, "holds spread tolerance points log_evidence claimed_log_evidence"),
        "draws_test": _pick(
            result.draws_test, "p_value tests bound tolerance chains draws divergences table"
        ),
        **(exact_answer(result.exact) if isinstance(result.exact, Posterior) else {}),
    }


def _correction(result: Result) -> dict[str, Any]:
    return {
        name: {"family": type(implied).__name__, "parameters": implied.parameters()}
        | {"given": result.correction_given.get(name, {})}
        for name, implied in result.correction.items()
    }


def record_answer(record: Record) -> dict[str, Any]:
    """Return the verdict, the exact answer and the outcome of each further check; one not run is None."""
    if record.result is not None:
        answer = result_answer(record.result)
    else:
        answer = exact_answer(record.exact) if isinstance(record.exact, Posterior) else {}
    return {"verdict": None, **answer} | {
        "verdict": record.verdict,
        "seed": record.seed,
        "ppc": _pick(record.ppc, "fits has_power p_value flagged headline reasons table"),
        "sensitivity": _pick(record.sensitivity, "matters shift headline reasons table"),
        "sbc": _pick(record.sbc, "verdict headline reasons table"),
        "check": _pick(record.check, "question verdict headline reasons faults checked not_checked table"),
    }


def _pick(part: object, names: str) -> dict[str, Any] | None:
    return None if part is None else {name: getattr(part, name) for name in names.split()}
