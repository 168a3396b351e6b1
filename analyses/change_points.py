"""When did a series change, and does the posterior beat the classical scans?"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

import bayes_ppl as bp
from analyses.runner import Analysis, main
from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.series import figures
from bayes_ppl.plots.style import SERIES, Captioned, canvas

LENGTH, SHIFTS = 100, (0.0, 0.5, 1.0, 1.5)
METHODS = ("posterior, known noise", "posterior, unknown noise", "CUSUM", "t scan")


def _posteriors() -> dict[str, Any]:
    years, flow = np.loadtxt(bp.data.path("nile"), delimiter=",", skiprows=1).T
    coal_years, disasters = np.loadtxt(bp.data.path("coal_disasters"), delimiter=",", skiprows=1).T
    simulated = np.random.default_rng(1).normal(np.repeat([0, 1], [60, 40]))
    models = {
        "simulated": bp.ChangePoint(x=simulated, noise_sd=1, prior_mean=0, prior_sd=10**0.5),
        "Nile, noise sd 125": bp.ChangePoint(x=flow, time=years, noise_sd=125),
        "Nile, noise sd 40 (too small)": bp.ChangePoint(x=flow, time=years, noise_sd=40),
        "Nile, unknown variance": bp.ChangePoint(x=flow, time=years),
        "Nile, a variance each side": bp.VarianceChangePoint(x=flow, time=years),
        "coal": bp.PoissonChangePoint(counts=disasters, time=coal_years, prior_shape=1, prior_rate=1),
    }
    return {name: model.solve() for name, model in models.items()}


def _trial(shift: float, rng: np.random.Generator) -> Array:
    """Return, for each method: its alarm, its miss, its mode's miss, and its 95% cover."""
    truth = rng.integers(10, LENGTH - 9)
    x = rng.normal(shift * (np.arange(LENGTH) >= truth))
    posteriors = bp.ChangePoint(x=x, noise_sd=1).solve(), bp.ChangePoint(x=x).solve()
    scans = bp.cusum(x), bp.t_scan(x, permutations=199, seed=rng)
    rows: list[tuple[Any, Any, Any, Any]] = [
        (p.prob_change > 0.75, p.place.median(), p.place.mode(), truth in p.highest_probability_set())
        for p in posteriors
    ]
    rows += [(s.p_value <= 0.05, s.change_index, s.change_index, np.nan) for s in scans]
    table = np.array(rows)
    table[:, 1:3] = np.abs(table[:, 1:3] - truth)
    return table


def _contest(alarms: Array, misses: Array, trials: int) -> Captioned:
    figure, (left, right) = canvas(1, 2, size=(7.0, 3.4))
    for i, (method, marker) in enumerate(zip(METHODS, "osD^", strict=True)):
        left.plot(SHIFTS, alarms[:, i], marker=marker, color=SERIES[i], fillstyle="none", label=method)
        right.plot(SHIFTS[1:], misses[1:, i], marker=marker, color=SERIES[i], fillstyle="none")
    left.set(xlabel="true shift (noise sds)", ylabel="share of series flagged", xticks=SHIFTS)
    right.set(xlabel="true shift (noise sds)", ylabel="mean error in place (points)", xticks=SHIFTS[1:])
    right.set_ylim(bottom=0)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    caption = (
        f"{trials:,} series of {LENGTH} points at each shift. A posterior flags a change at odds of 3, "
        "rivals allowed for, and places it at its median; a scan flags it at p = 0.05."
    )
    return Captioned("scans", figure, caption)


def analyse(quick: bool) -> Analysis:
    """Fit three series, then race the posterior against two scans on simulated ones."""
    fits, rng, trials = _posteriors(), np.random.default_rng(0), 40 if quick else 1000
    results = np.array([[_trial(shift, rng) for _ in range(trials)] for shift in SHIFTS])
    alarms, misses, modes, covered = np.moveaxis(results.mean(axis=1), -1, 0)
    misses[0] = modes[0] = covered[0] = np.nan
    places = {
        "series": list(fits),
        "first new": [fit.labels()[1] for fit in fits.values()],
        "probability": [fit.change_probability.max() for fit in fits.values()],
        "places in 95% set": [len(fit.highest_probability_set()) for fit in fits.values()],
        "log Bayes factor": [fit.log_bayes_factor for fit in fits.values()],
        "prob_change": [fit.prob_change for fit in fits.values()],
        "leading explanation": [fit.weights["explanation"][0] for fit in fits.values()],
    }
    real = {"Nile": fits["Nile, unknown variance"].model, "Coal": fits["coal"].model}
    checks: dict[str, list[str]] = {
        "series": list(real),
        "predictive check": [bp.ppc(model, engine="exact", seed=0).headline for model in real.values()],
        "prior sensitivity": [bp.sensitivity(model).headline for model in real.values()],
    }
    race = {
        "method": METHODS * len(SHIFTS),
        "shift": np.repeat(SHIFTS, len(METHODS)),
        "flagged": alarms.ravel(),
        "mean error": misses.ravel(),
        "mean error of the mode": modes.ravel(),
        "95% set covers": covered.ravel(),
    }
    nile, coal = fits["Nile, unknown variance"], fits["coal"]
    tight = fits["Nile, noise sd 40 (too small)"].model.replace(rivals=False).solve()
    pictures = {
        "nile": nile.model.with_headings(x="flow (1e8 m³)", time="year"),
        "coal": coal.model.with_headings(counts="disasters", time="year"),
        "simulated": fits["simulated"].model,
    }
    return Analysis(
        name="change_points",
        question="When did a series change, and does the posterior beat the classical scans?",
        model="One change at a uniformly unknown place: Gaussian levels for the Nile and for simulations, "
        "and Poisson rates for coal-mine disasters. Every place is enumerated, and the change is weighed "
        "against a trend, serial correlation, outliers and overdispersion. The Gaussian priors are the "
        "defaults, scaled from the data, and the rates are Gamma(1, 1). Sizes are posterior medians.",
        finding=f"The Nile's flow fell by {-nile.shift.median() / 10:.0f} km³ a year from {nile.labels()[1]} "
        f"(probability {nile.change_probability.max():.2f}; taken at its word, a noise sd set too small "
        f"claims {tight.change_probability.max():.2f}). "
        f"Disasters fell to {coal.shift.median():.0%} of their rate "
        f"around {coal.labels()[1]} (probability {coal.change_probability.max():.2f} for that year). On "
        f"simulated shifts of one sd, the posterior median with unknown noise misses by {misses[2, 1]:.1f} "
        f"points on average, its mode (the MAP) by {modes[2, 1]:.1f}, "
        f"CUSUM by {misses[2, 2]:.1f} and the t scan by {misses[2, 3]:.1f}. "
        "The posterior, CUSUM and the t scan flag "
        f"{alarms[2, 1]:.0%}, {alarms[2, 2]:.0%} and {alarms[2, 3]:.0%} of those series, and "
        f"{alarms[0, 1]:.1%}, {alarms[0, 2]:.1%} and {alarms[0, 3]:.1%} of series without a change.",
        decision="Leave the noise unknown unless it was measured (knowing it gives a miss of "
        f"{misses[2, 0]:.1f}). Report the 95% set, not one year: it held the true place in "
        f"{covered[2, 1]:.0%} of those series. For a single estimate, the MAP is "
        f"{'worse' if modes[2, 1] > misses[2, 3] else 'better'} than the t scan's.",
        preprocessing="None. The disasters are counted by calendar year.",
        limits="The scans take a trend for a change, and the posterior gives up some power "
        "not to. The methods flag at different "
        "false-alarm rates, so their detection rates are not a like-for-like ranking. "
        + " ".join(f"{name}: {fit} {prior}" for name, fit, prior in zip(*checks.values(), strict=True)),
        tables={
            "Where the change lies": bp.Table(places),
            "Checks": bp.Table(checks),
            "Against the scans": bp.Table(race),
        },
        figures=[
            *(replace(next(figures(model.solve())), name=name) for name, model in pictures.items()),
            _contest(alarms, misses, trials),
        ],
    )


if __name__ == "__main__":
    main(analyse)
