"""The test of a kernel: what it catches, what it refuses to pass, and the forms that a step may take."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import MappingProxyType

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.cli.main import main
from tests.oracles import kernels
from tests.oracles.gibbs import SAMPLERS
from tests.oracles.kernels import draw_mu, draw_variance, gibbs
from tests.oracles.ports import port

NORMAL, RATE = kernels.normal_model(), kernels.rate_model()
UPDATES = {"mu": draw_mu, "variance": draw_variance}
#: About 3,000 steps, for tests of steps that take one state at a time.
ROUGH = {"tolerance": 0.2}


def check(model, step, **options):
    return bp.check_kernel(model, step, **{"seed": 0, "progress": False} | options)


def many(model, step, **options):
    return check(model, step, vectorised=True, **options)


@pytest.mark.parametrize("name", kernels.RIGHT)
def test_a_right_kernel_agrees_within_its_bound(name):
    model, step = kernels.RIGHT[name]
    result = many(model(), step)
    assert result
    assert result.bound <= 0.05
    assert result.steps < 120_000


@pytest.mark.parametrize("name", kernels.WRONG)
def test_a_planted_slip_is_caught_by_default(name):
    model, step = kernels.WRONG[name]
    assert [many(model(), step, seed=seed).verdict for seed in range(2)] == ["disagree"] * 2


def test_a_prior_that_is_a_million_times_too_wide_hides_neither_the_moves_nor_a_slip():
    model = kernels.normal_model(sd=3e5)
    assert many(model, partial(gibbs, first=partial(draw_mu, sd=3e5)))
    (fault, *_) = many(model, partial(gibbs, first=partial(draw_mu, sd=3e5, stretch=1.1))).faults
    assert (fault.variable, fault.kind) == ("mu", "spread")
    assert "too wide" in fault.message


def test_the_statistics_of_a_right_kernel_are_standard_normal():
    z = np.array([many(NORMAL, gibbs, steps=500, seed=seed).tests["z"] for seed in range(40)])
    # Seeds are independent and statistics are not, so each is tested alone.
    assert min(stats.kstest(column, "norm").pvalue for column in z.T) > 1e-3 / z.shape[1]


@pytest.mark.slow
def test_looking_many_times_keeps_the_rate_of_false_alarms():
    runs, level = 150, 0.2
    verdicts = [many(NORMAL, gibbs, level=level, tolerance=0.1, seed=seed).verdict for seed in range(runs)]
    assert verdicts.count("disagree") <= level * runs


@pytest.mark.parametrize("correlation", [0, 0.6, 0.9])
def test_movement_and_bound_are_those_of_an_autoregression(correlation):
    """A chain of this correlation, about a mean that is 0.1 posterior sd too high."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 100), 1, observed=0.0)
    sd = (1 + 1e-4) ** -0.5

    def step(state, data, rng):
        centre = data["y"] * sd**2 + 0.1 * sd
        return {
            "mu": rng.normal(centre + correlation * (state["mu"] - centre), sd * (1 - correlation**2) ** 0.5)
        }

    result = many(model, step, steps=60_000)
    assert result.variables["movement"][0] == pytest.approx(1 - correlation, rel=0.3)
    assert result.verdict == "disagree"
    assert 0.1 < result.bound < 0.25


def test_the_wrong_update_is_named_and_two_wrong_ones_are_both_named():
    short = partial(draw_variance, fewer=2)
    assert many(NORMAL, UPDATES | {"variance": short}).wrong == ("variance",)
    both = many(NORMAL, {"mu": partial(draw_mu, stretch=1.3), "variance": short}, steps=3000)
    assert set(both.wrong) == {fault.variable for fault in both.faults} == {"mu", "variance"}


def test_updates_that_are_right_alone_can_fail_in_turn():
    def mu(state, data, rng):
        return {"seen": state["mu"]} | draw_mu(state, data, rng)

    def variance(state, data, rng):
        return draw_variance({"mu": state.get("seen", state["mu"])}, data, rng)

    result = many(NORMAL, {"mu": mu, "variance": variance})
    assert (result.verdict, result.wrong) == ("disagree", ())
    assert "No update fails alone" in str(result)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda state, data, rng: state, "never moved."),
        (lambda state, data, rng: {"variance": np.exp(np.log(state["variance"]))}, "never moved."),
        (draw_mu, "never moved variance"),
        (lambda s, d, rng: draw_mu(s, d, rng) | {"Variance": 1.0}, "It set Variance"),
        (UPDATES | {"idle": lambda state, data, rng: None}, "'idle' never moved"),
    ],
)
def test_what_does_not_move_does_not_agree(step, words):
    result = many(NORMAL, step, tolerance=0.1)
    assert result.verdict == "inconclusive"
    assert words in str(result)
    assert result.steps < 20_000


@pytest.mark.parametrize("factor", [1, np.nan, -1])
def test_a_step_that_leaves_nothing_to_test_is_still_drawn(factor):
    result = many(NORMAL, lambda state, data, rng: {"variance": factor * state["variance"]}, tolerance=0.15)
    assert not result
    assert all(each.png for each in bp.figures(result).values())


@pytest.mark.parametrize("size", [1e-3, 0.03, 100])
def test_a_walk_that_barely_moves_or_rarely_accepts_does_not_agree(size):
    result = many(RATE, partial(kernels.multiplicative_walk, size=size))
    assert result.verdict == "inconclusive"
    assert "barely moves rate" in result.reasons[0]
    assert "any update of rate" in result.not_checked
    assert result.steps < 50_000


def test_a_slow_rotation_is_not_called_wrong():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1) + 0 * pm.Uniform("angle", 0, 1), 1, observed=0.0)

    def step(state, data, rng):
        return {"angle": (state["angle"] + 2e-4) % 1, "mu": rng.normal(data["y"] / 2, 0.5**0.5)}

    assert {many(model, step, seed=seed, steps=1000).verdict for seed in range(3)} == {"inconclusive"}


def test_one_element_that_is_skipped_or_barely_moves_is_named():
    with pm.Model(coords={"group": list("abc")}) as model:
        pm.Normal("y", pm.Normal("theta", 0, 30, dims="group"), 1, observed=np.zeros(3))

    def step(state, data, rng, last):
        keep, centre = np.array([0, 0, last]), data["y"] * 900 / 901
        return {
            "theta": rng.normal(centre + keep * (state["theta"] - centre), ((1 - keep**2) * 900 / 901) ** 0.5)
        }

    assert many(model, partial(step, last=0))
    assert "never moved theta[c]" in many(model, partial(step, last=1)).reasons[0]
    assert "barely moves theta[c]" in many(model, partial(step, last=0.999)).reasons[0]


def test_shares_are_measured_along_the_simplex():
    with pm.Model() as model:
        pm.Multinomial("y", 200, pm.Dirichlet("shares", np.full(3, 2.0)), observed=[200, 0, 0])

    def step(state, data, rng, rate):
        fresh = rng.gamma(2 + data["y"])
        fresh /= fresh.sum(axis=1, keepdims=True)
        return {"shares": np.where(rng.random((len(fresh), 1)) < rate, fresh, state["shares"])}

    assert many(model, partial(step, rate=1)).steps < 80_000
    assert many(model, partial(step, rate=0.01)).verdict == "inconclusive"


def test_a_verdict_on_some_variables_says_so():
    result = many(NORMAL, draw_mu, variables=["mu"])
    assert result
    assert "any update of variance" in result.not_checked
    assert not many(NORMAL, partial(draw_mu, stretch=1.1), variables=["mu"])


def test_a_step_may_change_its_arguments_in_place_and_reuse_a_buffer():
    buffer = np.zeros(1)

    def in_place(state, data, rng):
        data["y"] -= 0.0
        buffer[0] = draw_mu(state, data, rng)["mu"]
        state["mu"] = buffer[0]
        state.update(draw_variance(state, data, rng), mu=buffer, accepted=True)
        data["y"][:] = 0

    result, plain = check(NORMAL, in_place, steps=500), check(NORMAL, gibbs, steps=500)
    assert np.array_equal(result.tests["z"], plain.tests["z"])


def test_entries_that_are_no_variables_come_from_auxiliary_or_from_an_earlier_update():
    def walk(state, data, rng):
        return kernels.multiplicative_walk(state, data, rng, size=state["size"])

    def tune(state, data, rng):
        return {"size": 0.4}

    with pytest.raises(bp.InputError, match=r"KeyError\('size'\).*auxiliary="):
        many(RATE, walk)
    assert many(RATE, walk, auxiliary=tune, **ROUGH)
    grouped = many(RATE, {"tune": tune, "walk": walk}, **ROUGH)
    assert grouped
    assert grouped.table["update"].tolist() == ["tune + walk"]


def test_an_update_may_return_its_value_and_read_the_predictors():
    with pm.Model() as model:
        x = pm.Data("x", [0.5, -1.0, 2.0])
        pm.Normal("y", pm.Normal("slope", 0, 2) * x, 1, observed=pm.Data("real", np.zeros(3)))

    def slope(state, data, rng):
        assert set(data) == {"x", "y"}
        precision = 1 / 4 + data["x"] @ data["x"]
        return rng.normal(data["x"] @ data["y"] / precision, precision**-0.5)

    assert check(model, {"slope": slope}, **ROUGH)


@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: {"mu": np.nan}])
def test_failures_on_extreme_draws_are_counted_and_never_called_a_fault(fail):
    def step(state, data, rng):
        return fail() if state["variance"] > 2.5 else gibbs(state, data, rng)

    result = check(NORMAL, step, **ROUGH)
    assert result.verdict == "inconclusive"
    expected = result.steps * stats.invgamma(kernels.SHAPE, scale=kernels.SCALE).sf(2.5)
    assert sum(result.errors.values()) == pytest.approx(expected, abs=4 * expected**0.5)


def test_a_very_rare_failure_is_left_out_of_an_agreement():
    def step(state, data, rng):
        new = gibbs(state, data, rng)
        return new | {"mu": np.where(state["variance"] > 22, np.inf, new["mu"])}

    result = many(NORMAL, step)
    assert result
    assert any("draws that failed" in phrase for phrase in result.not_checked)


def test_leaving_the_support_is_a_fault_even_if_it_is_rare():
    def step(state, data, rng):
        new = gibbs(state, data, rng)
        return new | {"variance": new["variance"] * np.where(rng.random(len(data["y"])) < 0.002, -1, 1)}

    assert [fault.kind for fault in many(NORMAL, step).faults] == ["support"]


def test_a_step_that_ignores_its_data_is_told_so():
    result = check(NORMAL, lambda state, data, rng: gibbs(state, {"y": np.arange(12.0)}, rng))
    assert result.verdict == "disagree"
    assert "ignores its data" in str(result)


class Counts(bp.Simulator):
    """Its data are a tuple, and it has no density."""

    shapes = MappingProxyType({"rate": ()})

    def simulate(self, rng):
        rate = rng.gamma(3)
        return {"rate": rate}, ("counts", rng.poisson(rate, 12))


class CountsWithDensity(Counts):
    derived = dict.fromkeys(["log likelihood", "log prior"], ())

    def derive(self, data, values):
        rate = values["rate"]
        return {
            "log likelihood": data[1].sum() * np.log(rate) - 12 * rate,
            "log prior": 2 * np.log(rate) - rate,
        }


@pytest.mark.parametrize("simulator", [Counts(), CountsWithDensity()])
def test_a_simulator_of_ones_own_shows_a_step_that_draws_from_the_prior(simulator):
    assert check(simulator, lambda s, data, rng: {"rate": rng.gamma(3 + data[1].sum()) / 13}, **ROUGH)
    assert check(simulator, lambda s, data, rng: {"rate": rng.gamma(3)}).verdict == "disagree"


def test_data_that_cannot_be_read_need_a_quantity():
    class Sealed(Counts):
        def simulate(self, rng):
            truth, (_, counts) = super().simulate(rng)
            return truth, str(counts.sum())

    def prior(state, data, rng):
        return {"rate": rng.gamma(3)}

    assert check(Sealed(), prior, **ROUGH).verdict == "inconclusive"
    result = check(Sealed(), prior, quantities={"error": lambda rate, data: rate - int(data) / 12})
    assert result.faults[0].variable == "error"


@pytest.mark.parametrize(
    ("step", "options", "words"),
    [
        (lambda state, rng: state, {}, r"function of \(state, data, rng\)"),
        ({}, {}, "empty"),
        ({"mu": 3}, {}, "update 'mu' must be a function"),
        (lambda state, data, rng: (state, True), {}, "must return the next state"),
        (lambda state, data, rng: {"mu": np.zeros(2)}, {}, r"mu as numbers of shape \(\)"),
        (lambda state, data, rng: {"mu": stats.norm()}, {}, "mu as numbers"),
        (lambda state, data, rng: data["x"], {}, "the data y"),
        (gibbs, {"variables": ["sigma"]}, "variables must"),
        (gibbs, {"variables": []}, "variables must"),
        (gibbs, {"auxiliary": lambda state, data, rng: {"mu": 0}}, "auxiliary must"),
        (gibbs, {"steps": 5}, "steps must"),
    ],
)
def test_misuse_is_refused_by_name(step, options, words):
    with pytest.raises(bp.InputError, match=words):
        check(NORMAL, step, **options)


def test_a_prior_that_overflows_and_a_large_model_are_refused():
    with pm.Model() as vague:
        pm.Normal("y", 0, pm.math.sqrt(pm.InverseGamma("variance", 0.001, 0.001)), observed=0.0)
    with pytest.raises(bp.InputError, match="narrower prior"):
        check(vague, gibbs)
    with pytest.raises(bp.InputError, match="small model"):
        check(kernels.normal_model(n=30_000), gibbs)


def test_an_executor_gives_the_same_result():
    with ThreadPoolExecutor(2) as pool:
        shared = many(NORMAL, UPDATES, client=pool, **ROUGH)
    assert np.array_equal(shared.tests["z"], many(NORMAL, UPDATES, **ROUGH).tests["z"])


@pytest.mark.slow
def test_other_processes_and_dask_give_the_same_result():
    distributed = pytest.importorskip("distributed")
    alone = check(NORMAL, UPDATES, **ROUGH).tests["z"]
    assert np.array_equal(check(NORMAL, UPDATES, workers=2, **ROUGH).tests["z"], alone)
    with distributed.Client(processes=False, n_workers=2, dashboard_address=None) as client:
        assert np.array_equal(check(NORMAL, UPDATES, client=client, **ROUGH).tests["z"], alone)


def test_the_result_is_asserted_drawn_saved_and_loaded(tmp_path, capsys):
    updates = {"<b>$mu$": draw_mu, "variance": partial(draw_variance, fewer=1)}
    with pytest.raises(AssertionError, match=r"(?s)'variance' is wrong.*seed=0"):
        bp.testing.assert_kernel(NORMAL, updates, vectorised=True)
    result = many(NORMAL, updates)
    assert "<b>" not in result._repr_html_()
    record = bp.load(result.save(tmp_path))
    assert (record.verdict, bool(record), record.notes) == ("disagree", False, ())
    assert (repr(record.check), record.check.wrong) == (repr(result), ("variance",))
    page = (tmp_path / "report.html").read_text()
    assert "Is the sampler right?" in page
    assert "<b>$mu" not in page
    assert {path.stem for path in tmp_path.glob("figures/*")} == set(bp.figures(result)) != set()
    assert main(["report", str(tmp_path)]) == 1
    assert "Is the sampler right? No" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_published_sampler_agrees_and_each_of_its_slips_is_blamed(name):
    sampler = SAMPLERS[name]
    assert check(sampler.model(), sampler.step(), tolerance=0.3)
    for slip, update in sampler.slips.items():
        assert check(sampler.model(), sampler.updates(slip)).wrong == (update,)


@pytest.mark.slow
@pytest.mark.numpyro
def test_a_numpyro_model_is_simulated_and_its_own_sampler_is_named():
    model = port("pair", "numpyro")

    def step(state, data, rng, prior_rate):
        return {"rate": rng.gamma(2 + data["counts"].sum(axis=1)) / (4 + prior_rate)}

    assert many(model, partial(step, prior_rate=1))
    assert many(model, partial(step, prior_rate=0.8)).verdict == "disagree"
    assert bp.sbc(model, "sampler", simulations=1, draws=9, seed=0).engine == "model's own sampler"


@pytest.mark.parametrize("size", [90, pytest.param(210, marks=pytest.mark.slow)])
def test_dependence_between_two_elements_is_found_and_pairs_left_out_are_counted(size):
    def step(state, data, rng):
        noise = rng.normal(size=state["mu"].shape)
        noise[:, 22] = 0.6 * noise[:, 5] + 0.8 * noise[:, 22]
        return {"mu": data["y"] / 2 + noise / 2**0.5}

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=size), observed=np.zeros(size))
    result = many(model, step)
    assert "mu[5] and mu[22] are wrongly dependent" in result.reasons[0]
    assert any("1,945 pairs" in phrase for phrase in result.not_checked) == (size == 210)


def test_a_slip_at_one_of_many_values_is_found():
    with pm.Model() as model:
        pm.Normal("y", pm.DiscreteUniform("k", 0, 199), 300, observed=0.0)

    def step(state, data, rng, favour=0.0):
        logs = -(((data["y"][:, None] - np.arange(200)) / 300) ** 2) / 2 + favour * (np.arange(200) == 120)
        return {"k": np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)}

    assert many(model, step)
    assert "k = 120 is too frequent" in many(model, partial(step, favour=np.log(2))).reasons[0]


@pytest.mark.slow
def test_a_group_with_no_data_is_held_to_its_own_spread():
    noise = np.where(np.arange(130) == 77, 1e3, 0.01)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=130), noise, observed=np.zeros(130))

    def step(state, data, rng):
        precision, keep = 1 + noise**-2, np.where(noise > 1, 0.998, 0)
        centre = data["y"] / noise**2 / precision
        return {"mu": rng.normal(centre + keep * (state["mu"] - centre), ((1 - keep**2) / precision) ** 0.5)}

    assert "barely moves mu[77]:" in many(model, step, steps=1000).reasons[0]


def test_draws_too_small_for_full_precision_do_not_hide_a_slip():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") + 0 * pm.Exponential("tiny", 1e308), observed=0.0)

    def step(state, data, rng):
        return {"mu": rng.normal(data["y"] / 2, 1), "tiny": state["tiny"]}

    assert many(model, step, variables=["mu"]).verdict == "disagree"
