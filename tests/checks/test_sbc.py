import json

import numpy as np
import pytest
from scipy import signal, stats

import bayes_ppl as bp
from bayes_ppl.cli.main import main

MODELS = bp.models.names()
GAUSSIAN = bp.GaussianMean.example()


def sbc(model, engine, **options):
    return bp.sbc(model, engine, **{"simulations": 400, "seed": 0, "workers": 1, "progress": False} | options)


def distorted(shift=0.0, stretch=1.0):
    def posterior(model, rng):
        mu = model.solve()["mu"]
        return {"mu": mu.mean() + mu.std() * (shift + stretch * rng.normal(size=99))}

    return posterior


@pytest.mark.parametrize(
    "name",
    [
        n
        if n in ("beta-binomial", "gaussian", "change-point")
        else pytest.param(n, marks=pytest.mark.sweep if n == "hierarchical-means" else pytest.mark.slow)
        for n in MODELS
    ],
)
def test_every_exact_solver_is_calibrated(name):
    result = sbc(bp.models.find(name).example(), "exact", level=0.01 / len(MODELS))
    assert result.verdict == "agree", result


@pytest.mark.sweep
@pytest.mark.parametrize("name", MODELS)
def test_every_pymc_counterpart_is_calibrated(name):
    result = sbc(bp.models.find(name).example(), "pymc", level=0.01 / len(MODELS))
    assert result.verdict == "agree", result


@pytest.mark.parametrize("runs", [40, pytest.param(1000, marks=pytest.mark.sweep)])
def test_false_alarms_come_at_no_more_than_the_stated_rate(runs):
    verdicts = [sbc(GAUSSIAN, "exact", simulations=200, seed=seed).verdict for seed in range(runs)]
    assert verdicts.count("disagree") <= stats.binom.ppf(0.999, runs, 0.01)


@pytest.mark.parametrize(
    ("fault", "reading"),
    [
        ({"stretch": 0.6}, "too narrow"),
        ({"stretch": 1.7}, "too wide"),
        ({"shift": 0.4}, "biased high"),
        ({"shift": -0.4}, "biased low"),
    ],
)
def test_a_planted_fault_is_found_and_named(fault, reading):
    result = sbc(GAUSSIAN, distorted(**fault))
    assert result.verdict == "disagree"
    assert not result
    assert result.table.row("mu")["reading"] == reading
    assert f"mu is {reading}" in result.reasons[0]


def test_coverage_of_a_narrow_posterior_is_what_theory_gives():
    result = sbc(GAUSSIAN, distorted(stretch=0.5), simulations=1000)
    expected = 2 * stats.norm.cdf(0.5 * stats.norm.ppf(0.9)) - 1
    assert result.table.row("mu")["coverage_80"] == pytest.approx(expected, abs=4 * 0.5 / np.sqrt(1000))


def test_a_posterior_that_ignores_the_data_fails_on_the_log_likelihood_alone():
    result = sbc(GAUSSIAN, lambda model: model.prior_distribution())
    assert [fault.variable for fault in result.faults] == ["log likelihood"]
    assert "ignores or misweighs the data" in result.reasons[1]


def test_a_posterior_that_ignores_the_prior_fails_on_the_log_prior_alone():
    result = sbc(GAUSSIAN.replace(prior_sd=0.3), lambda model: model.replace(prior_sd=1e6).solve())
    assert [fault.variable for fault in result.faults] == ["log prior"]
    assert "ignores or misweighs the prior" in result.reasons[1]


def test_a_derived_quantity_shows_wrong_dependence():
    def locked(model, rng):
        return {"theta": model.solve()["theta"].ppf(rng.random((99, 1)))}

    model = bp.ABTest(successes=[3, 4], trials=[20, 20])
    result = sbc(model, locked, quantities={"lift": lambda theta: theta[1] - theta[0]}, simulations=200)
    assert [result.table.row(name)["reading"] for name in ("theta[A]", "lift")] == [None, "too narrow"]


def test_a_claim_in_scipy_distributions_is_calibrated():
    def claim(model):
        return {"theta": stats.beta(1 + model.successes, 1 + model.trials - model.successes)}

    assert sbc(bp.BetaBinomial(successes=0, trials=9), claim, simulations=300)


def test_labelled_draws_are_matched_by_label():
    def backwards(model, rng):
        return model.solve().sample(99, rng, pointwise=False).isel(arm=[1, 0])

    result = sbc(bp.ABTest(successes=[3, 4], trials=[20, 20]), backwards, simulations=40, tolerance=0.5)
    assert result.verdict == "agree"
    assert result.checked[1] == "the ranks of theta, log likelihood, log prior"
    assert all(phrase in str(result) for phrase in (*result.checked, *result.not_checked))


def test_ties_are_broken_at_random():
    # Most draws from this prior round to exactly 0 or 1.
    model = bp.BetaBinomial(successes=0, trials=3, alpha=1e-3, beta=1e-3)
    result = sbc(
        model, "exact", quantities={"flat": lambda theta: 1, "seen": lambda theta, data: data.trials}
    )
    assert result.verdict == "agree"


def sticky(model, draws, rng, rho=0.9):
    noise = rng.normal(size=draws) * np.append(1, np.full(draws - 1, np.sqrt(1 - rho**2)))
    mu = model.solve()["mu"]
    return {"mu": mu.mean() + mu.std() * signal.lfilter([1], [1, -rho], noise)}


def test_a_right_but_sticky_sampler_is_run_longer_and_passes():
    assert sbc(GAUSSIAN, sticky, simulations=600).verdict == "agree"


def test_a_sticky_chain_that_cannot_be_lengthened_is_reported():
    result = sbc(GAUSSIAN, lambda model, rng: sticky(model, 99, rng, rho=0.6), simulations=300)
    assert result.autocorrelated.mean() > 0.9
    assert result.verdict != "agree"


def test_failed_fits_are_counted_and_forbid_agreement():
    def fragile(model):
        if model.x.mean() > 4:
            raise FloatingPointError("too large")
        return model.solve()

    result = sbc(GAUSSIAN, fragile)
    assert result.verdict == "inconclusive"
    assert result.simulations == 400
    assert result.errors == {"FloatingPointError: too large": result.failed.sum()}
    assert f"{result.failed.sum()} failed with FloatingPointError: too large" in result.reasons
    nothing = sbc(GAUSSIAN, lambda model: {"mu": np.full(99, np.nan)}, simulations=20)
    assert (nothing.verdict, nothing.errors) == ("inconclusive", {"ArithmeticError: mu is NaN": 20})
    assert not bp.figures(nothing)


def test_data_too_large_to_hold_are_counted_against_the_bound():
    model = bp.LogNormal(x=[1.0, 2, 3], prior_mean=0, prior_count=1, prior_shape=1, prior_scale=100)
    few, many = (sbc(each, "exact") for each in (model, model.replace(prior_scale=1e5)))
    assert few.failed.any()
    assert (few.verdict, many.verdict) == ("agree", "inconclusive")
    assert many.bound >= many.failed.mean()
    assert any("narrow the prior" in reason for reason in many.reasons)


def test_divergent_fits_are_ranked_and_counted():
    def diverging(model, rng):
        posterior = model.solve()
        flags = {"diverging": np.full((1, 99), model.x.mean() > 0)}
        return posterior.to_tree({"mu": posterior.draw(99, rng)["mu"][None]}, sample_stats=flags)

    result = sbc(GAUSSIAN, diverging, simulations=60, tolerance=0.5)
    assert result.verdict == "inconclusive"
    assert not result.failed.any()
    assert 20 < result.diverged.sum() < 50


def test_stans_flag_of_divergence_counts_too():
    def diverging(model, rng):
        return model.solve().draw(99, rng) | {"divergent__": np.ones(99)}

    assert sbc(GAUSSIAN, diverging, simulations=5).diverged.all()


def test_a_few_simulations_cannot_earn_agreement():
    result = sbc(GAUSSIAN, "exact", simulations=20)
    assert result.verdict == "inconclusive"
    assert any("raise simulations" in reason for reason in result.reasons)


def test_a_prior_scaled_from_the_data_is_held_fixed():
    model, seen = bp.GaussianMean(x=[1.0, 2.0, 6.0], noise_sd=1), set()

    def posterior(simulated):
        seen.add((simulated.prior_mean, simulated.prior_sd))
        return simulated.solve()

    assert sbc(model, posterior)
    assert seen == {(model.prior_mean, model.prior_sd)}


@pytest.mark.parametrize(
    ("model", "engine", "options", "message"),
    [
        (bp.HierarchicalBinomial(successes=[1, 2], trials=[5, 5], prior="bda3"), "exact", {}, "'uniform'"),
        ("beta-binomial", "exact", {}, "model must be"),
        (GAUSSIAN, "stan", {}, "engine must be one of"),
        (GAUSSIAN, "exact", {"simulations": 0}, "simulations must be"),
        (GAUSSIAN, "exact", {"simulations": 10**10}, "at most 500,000,000"),
        (GAUSSIAN, "exact", {"draws": 10**5}, "draws must be at most"),
        (bp.ABTest(successes=[1] * 600, trials=[2] * 600), "pymc", {"draws": 9999}, "draws times quantities"),
        (
            bp.Gaussian.example().replace(prior_shape=1e-3, prior_scale=1e-3),
            "pymc",
            {},
            "cannot be drawn from",
        ),
        (GAUSSIAN, lambda model: {"mu": np.ones(99), "log_weights": np.ones(99)}, {}, "must resample"),
        (GAUSSIAN, "exact", {"workers": 0}, "workers must be"),
        (GAUSSIAN, "exact", {"workers": None, "client": 4}, "client must be"),
        (GAUSSIAN, "exact", {"quantities": {"q": lambda sigma: 1}}, "must take some of mu"),
        (GAUSSIAN, "exact", {"quantities": {"q": lambda mu: [1, 2]}}, "must return one number"),
        (GAUSSIAN, lambda a, b: {}, {}, "must take the data"),
        (GAUSSIAN, lambda model: None, {}, "must return distributions or draws"),
        (GAUSSIAN, lambda model: {"theta": np.zeros(99)}, {}, "must give mu"),
        (GAUSSIAN, lambda model: {"mu": np.zeros(5)}, {}, "99 or more draws"),
    ],
)
def test_bad_input_is_refused(model, engine, options, message):
    with pytest.raises(bp.InputError, match=message):
        sbc(model, engine, **options)


def test_the_figure_shows_the_line_outside_the_band_and_arviz_reads_the_ranks():
    import arviz as az

    result = sbc(GAUSSIAN, distorted(shift=0.5), simulations=300)
    panel = bp.figures(result)["calibration-ranks"].figure.axes[0]
    assert panel.get_title() == "mu: biased high"
    assert panel.lines[-1].get_ydata().max() > panel.collections[0].get_paths()[0].vertices[:, 1].max()
    assert az.plot_ecdf_pit(result.to_tree(), backend="none").get_target("mu", {})


def test_the_command_gives_the_verdict_as_its_status_and_saves_the_ranks(tmp_path, capsys):
    command = ["sbc", "beta-binomial", "--successes", "3", "--trials", "9", "--engine", "exact", "--json"]
    assert main([*command, "--simulations", "400", "--out", str(tmp_path / "out")]) == 0
    assert json.loads(capsys.readouterr().out)["sbc"]["verdict"] == "agree"
    expected = sbc(bp.BetaBinomial(successes=3, trials=9), "exact")
    np.testing.assert_array_equal(bp.load(tmp_path / "out").sbc.ranks, expected.ranks)
    assert main([*command, "--simulations", "20"]) == 3
    assert main([*command, "--simulations", "-1"]) == 2


@pytest.mark.parametrize("name", MODELS)
def test_no_field_of_a_model_clashes_with_an_option_of_the_command(name, capsys):
    assert main(["sbc", name, "--help"]) == 0
    assert "--simulations" in capsys.readouterr().out
