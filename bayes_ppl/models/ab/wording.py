"""The sentences in which a comparison of arms is reported."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.core.table import figure

if TYPE_CHECKING:
    from bayes_ppl.models.ab.posterior import ArmsPosterior


def chance(p: float) -> str:
    """Format a probability without rounding it to certainty."""
    return "above 0.9999" if p > 0.9999 else "below 0.0001" if p < 0.0001 else f"{p:.4g}"


def _best(posterior: ArmsPosterior, arm: int) -> str:
    model, error = posterior.model, posterior.standing.prob_best_error[arm]
    end = ("lower", "lowest") if model.lower_is_better else ("higher", "highest")
    noise = f" (Monte Carlo error {error:.1g})" if posterior.contest.draws else ""
    likely = chance(posterior.prob_best[arm])
    return f"has the {end[len(posterior.arms) > 2]} {model.metric} with probability {likely}{noise}"


def _loss(posterior: ArmsPosterior, arm: int) -> str:
    loss = posterior.expected_loss[arm]
    return f"{100 * loss:.3g}%" if posterior.contest.relative_loss else f"{loss:.3g}"


def choose(posterior: ArmsPosterior, leader: int) -> str:
    """Say that an arm has won."""
    model, arm = posterior.model, posterior.arms[leader]
    text = (
        f"Choose {arm}: it {_best(posterior, leader)}, and its expected loss is {_loss(posterior, leader)}."
    )
    if model.rope and arm != model.control:
        large = chance(posterior.prob_better(arm, by=model.rope))
        text += f" It beats {model.control} by more than {model.rope:g} with probability {large}."
    return text


def equivalent(posterior: ArmsPosterior) -> str:
    """Say that no arm differs enough from the control to matter."""
    model = posterior.model
    least = chance(min(map(posterior.prob_equivalent, posterior.challengers)))
    who = posterior.challengers[0] if len(posterior.arms) == 2 else "each other arm"
    return (
        f"The arms are practically equivalent, so keep {model.control}: the {model.metric} of {who} "
        f"is within {model.rope:g} of it with probability {least}."
    )


def undecided(posterior: ArmsPosterior, leader: int, safest: int) -> str:
    """Say that the data do not settle it."""
    arms = posterior.arms
    advice = (
        f"If you must choose now, {arms[safest]} has the least expected loss, {_loss(posterior, safest)}."
        if np.isfinite(posterior.expected_loss[safest])
        else "With so few events, the expected loss of every arm is infinite."
    )
    short = f"short of {posterior.model.threshold:g}"
    return f"Undecided: {arms[leader]} {_best(posterior, leader)}, {short}. {advice}"


def unearned(posterior: ArmsPosterior, leader: int) -> str:
    """Say that an arm leads only because a vague prior speaks for an arm with few data."""
    return (
        f"Undecided: {posterior.arms[leader]} {_best(posterior, leader)}, but the data alone do not put it "
        "ahead, so the prior decides. Collect more data, or state a realistic prior."
    )


def lift(posterior: ArmsPosterior) -> list[str]:
    """Give the lift of the most promising arm."""
    absolute, relative = posterior.lift(), posterior.lift(relative=True)
    middle, low, high = (figure(value) for value in (absolute.median(), *absolute.interval()))
    shares = [f"{figure(100 * value)}%" for value in (relative.median(), *relative.interval())]
    return [
        f"The lift of {posterior.challengers[0]} over {posterior.model.control} is {middle} (95% interval "
        f"{low} to {high}), or {shares[0]} ({shares[1]} to {shares[2]})."
    ]


def prior(posterior: ArmsPosterior) -> list[str]:
    """Say so if the prior matters."""
    others = posterior.prior_effects
    if not others:
        return []
    name = max(others, key=lambda name: np.abs(others[name].prob_best - posterior.prob_best).max())
    other, shift = others[name], np.abs(others[name].prob_best - posterior.prob_best)
    arm = int(np.argmax(np.round(shift, 6) + 1e-7 * posterior.prob_best))
    changed = f', and the conclusion "{other.conclusion()}"' * (other.conclusion() != posterior.conclusion())
    return [
        f"The prior matters here: under {name}, the probability that {posterior.arms[arm]} is best would "
        f"be {chance(other.prob_best[arm])}, not {chance(posterior.prob_best[arm])}{changed}."
    ]


def standing(posterior: ArmsPosterior) -> list[str]:
    """Return the notes under the table of arms."""
    contest, metric = posterior.contest, posterior.model.metric
    unit = f"as a share of the larger {metric}" if contest.relative_loss else f"in {metric}"
    how = (
        f"from {contest.draws:,} exact draws; the errors are Monte Carlo standard errors."
        if contest.draws
        else f"from quadrature, with estimated error {posterior.standing.prob_best_error.max():.0e}."
    )
    return [
        f"expected_loss is the shortfall from the best arm if that arm is chosen, {unit}.",
        f"It and prob_best come {how}",
        "Stopping as soon as prob_best is high inflates false wins; to look repeatedly, use a stopping rule.",
    ]
