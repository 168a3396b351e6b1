"""Which checks a claim gets, by its form."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from bayes_ppl import backends
from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.claims import implied, marginals
from bayes_ppl.checks.claims.evidence import Evidence
from bayes_ppl.checks.claims.sampled import by_sampling
from bayes_ppl.checks.claims.scales import on_scale_of
from bayes_ppl.checks.claims.tails import bound
from bayes_ppl.checks.claims.unnormalised import Formula, normalised_entries
from bayes_ppl.checks.referee import DROPS_CONSTANTS, FIT, NO_EVIDENCE, Referee
from bayes_ppl.checks.result import Result, Subject
from bayes_ppl.checks.same_model.check import same_model
from bayes_ppl.checks.user_functions import is_formula, takes
from bayes_ppl.checks.verdict import Finding, include
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.derivation.derive import derive
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.posterior import DerivedPosterior
from bayes_ppl.distributions.empirical import Empirical


def judge_claim(
    referee: Referee,
    given: object,
    density: LogDensity,
    claim: Any,
    evidence: Evidence | None,
    *,
    marginal: bool,
) -> Result:
    """Return the verdict on ``claim`` and ``evidence``, for the model that was ``given``."""
    case = _Case(referee, given, density)
    if claim is None:
        if evidence is None:
            raise InputError(
                "verify needs a claim, or log_evidence, or both. To get the answer, use bp.derive."
            )
        case.require_no_draws("an evidence alone")
        return case.with_evidence(case.empty("evidence", "the posterior, as none was claimed"), evidence)
    if isinstance(claim, Mapping) and not isinstance(claim, Joint):
        ((name, item), *others) = claim.items() or [(None, None)]
        if not others and not marginal and takes(item).required == [name] and len(density.shapes) == 1:
            claim = item
        else:
            claim = normalised_entries(claim, density)
    if is_formula(claim) or (hasattr(claim, "log_density") and not isinstance(claim, Joint)):
        if marginal:
            raise InputError('with marginal=True, name the variable, as in {"mu": lambda mu: -mu**2 / 2}.')
        return case.with_evidence(case.formula(claim), evidence)

    shapes = {**density.shapes, **density.deterministics}
    exact = as_joint(claim, shapes, dims=density.dims, coords=density.coords)
    moved = density if marginal else on_scale_of(density, exact.names)
    extra = [name for name in exact.names if name in moved.deterministics]
    if marginal or (len(extra) == len(exact.names) == 1):
        result = case.marginals(case.empty("marginals"), exact, exact.names, alone=True)
        return dataclasses.replace(
            case.with_evidence(result, evidence), exact=exact, claim_lines=implied.in_words(exact)
        )

    joint = exact
    if extra and not isinstance(claim, Joint) and set(exact.names) >= set(moved.names):
        rest = {name: item for name, item in claim.items() if name not in extra}
        joint = as_joint(rest, shapes, dims=density.dims, coords=density.coords)
    _require_all_variables(moved, joint)
    # A value with no error is for the identity, which holds it to rounding.
    own = (
        None
        if evidence and evidence.error
        else evidence.value
        if evidence
        else getattr(exact, "log_evidence", None)
    )
    result = implied.corrected(referee.judge(given, moved, joint, own), moved)
    if joint is not exact:
        result = case.marginals(result, exact, extra, alone=False)
    # The identity takes any error in the claim's own constant for part of the evidence.
    rough = result.identity and result.identity.holds and result.identity.constant_error
    if evidence and (evidence.error or rough):
        result = case.with_evidence(result, evidence)
    return dataclasses.replace(result, subject="posterior", claim_lines=implied.in_words(exact))


def _require_all_variables(density: LogDensity, claim: Joint) -> None:
    """Refuse a claim about other variables than the model's, and say what may have been meant."""
    left_out = [name for name in density.names if name not in claim.names]
    unknown = [name for name in claim.names if name not in {**density.shapes, **density.deterministics}]
    if not left_out:
        return
    advice = "For the marginals of some variables, pass marginal=True."
    if unknown:
        advice = f'For another scale, pass deterministics={{"{unknown[0]}": lambda {left_out[0]}: ...}}.'
    elif set(claim.names) & set(density.deterministics):
        advice = f"A Deterministic stands for a variable only if each determines the other. {advice}"
    named = f" and names {', '.join(unknown)}" if unknown else ""
    raise InputError(
        f"the claim must cover exactly the model's free variables ({', '.join(density.names)}); it leaves "
        f"out {', '.join(left_out)}{named}. {advice}"
    )


@dataclasses.dataclass
class _Case:
    """One call of ``verify``, in which the model is derived at most once."""

    referee: Referee
    given: object
    density: LogDensity

    @cached_property
    def truth(self) -> DerivedPosterior | DeriveError:
        self.referee.say("deriving the posterior")
        try:
            return derive(
                self.density, seed=self.referee.seed_number, progress=self.referee.progress is not False
            )
        except DeriveError as error:
            return error

    def require_no_draws(self, what: str) -> None:
        if self.referee.external or self.referee.sampler != "auto" or self.referee.quantities is not None:
            raise InputError(f"draws cannot be tested against {what}; use bp.check_draws(draws, model).")

    def empty(self, subject: Subject, *not_checked: str) -> Result:
        """Return a result to which nothing has been added."""
        return Result(
            *("agree", None, (), None, None, None, None, None, None, self.referee.seed_number),
            equations=tuple(self.density.equations),
            not_checked=(*not_checked, NO_EVIDENCE, FIT),
            subject=subject,
        )

    def with_evidence(self, result: Result, evidence: Evidence | None) -> Result:
        if evidence is None:
            return result
        identity = None if result.identity and result.identity.constant_error else result.identity
        if not self.density.normalised:
            doubt = "The log evidence cannot be checked, as the model's density may leave out constants."
            finding = Finding(
                doubts=[doubt] if result.subject == "evidence" else [], not_checked=[DROPS_CONSTANTS]
            )
        elif result.exact is not None and identity and identity.holds and identity.log_evidence is not None:
            finding = evidence.against(identity.log_evidence, identity.tolerance, "by the density identity")
        elif isinstance(truth := self.truth, DeriveError):
            doubt = f"The log evidence was not checked, as derive refused the model: {truth}"
            finding = Finding(doubts=[doubt], not_checked=["the log evidence"])
        else:
            finding = evidence.against(truth.log_normaliser, bound(truth), f"by {truth.method}")
            finding = dataclasses.replace(finding, fields={"derived_log_evidence": truth.log_normaliser})
        result = dataclasses.replace(
            result,
            checked=tuple(phrase for phrase in result.checked if phrase != "the log evidence"),
            not_checked=tuple(phrase for phrase in result.not_checked if phrase != NO_EVIDENCE),
            claim_lines=(*result.claim_lines, f"log evidence: {evidence}"),
        )
        return include(result, finding)

    def marginals(self, result: Result, claim: Joint, names: Sequence[str], *, alone: bool) -> Result:
        marginals.require_known(self.density, claim, names)
        if alone:
            self.require_no_draws("marginals")
            result = include(result, Finding(not_checked=["the joint distribution, beyond what is claimed"]))
        if isinstance(truth := self.truth, DeriveError):
            return include(result, by_sampling(self.referee, self.given, self.density, claim, names, truth))
        self.referee.say("checking the marginals")
        result = include(result, marginals.by_derivation(truth, claim, names, self.referee.tolerance))
        pairs: dict[str, Any] = {}
        for name in names:
            if implied.is_blamed(name, result.faults) and not isinstance(own := claim[name], Empirical):
                joint = own.event_ndim == truth[name].event_ndim
                pairs[name] = (
                    (own, truth[name], {}) if joint else (own.marginal(), truth[name].marginal(), {})
                )
        return implied.with_corrections(result, pairs, claim)

    def formula(self, claim: Any) -> Result:
        """Hold a log density against the model's, up to a constant."""
        self.require_no_draws("a log density")
        names = takes(claim).required or backends.log_density(claim).names
        density = on_scale_of(self.density, names)
        own = Formula(density, claim, density.names) if is_formula(claim) else backends.log_density(claim)
        self.referee.say("checking the density identity")
        check = same_model(
            density, own, evidence=False, seed=self.referee.seed_number, names=("the model", "the claim")
        )
        result = dataclasses.replace(
            self.empty("posterior", "any sampler's draws"),
            verdict=check.verdict,
            cause="formula" if check.verdict == "disagree" else None,
            # Where the family is known, the correction says so.
            reasons=tuple(reason.partition(" Its posterior")[0] for reason in check.reasons),
            identity=dataclasses.replace(check.identity, faults=check.faults, log_evidence=None),
            checked=("the joint density up to a constant, by the density identity",),
            claim_lines=(f"a log density of {', '.join(own.names)}, up to a constant",),
        )
        return implied.corrected_formula(result, density, own)
