import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, stats

import bayes_ppl as bp
from bayes_ppl.cli.main import main
from bayes_ppl.decisions import AsymmetricCost, EValue, ExpectedLoss, ProbabilityThreshold
from bayes_ppl.decisions.stopping.evidence import Evidence, Setting
from bayes_ppl.models.ab.ranking.prob_best_batch import rank_arms_batch

FLAT = Setting(1.0, 1.0, 0, False)


@pytest.mark.parametrize("trials", [(10, 10), (10, 400), (150, 30)])
@pytest.mark.parametrize("effect", [0.2, 3])
def test_the_e_value_of_a_block_has_mean_at_most_one_unless_the_arm_is_better(trials, effect):
    first, second = np.indices(np.add(trials, 1)).reshape(2, -1)
    evidence = Evidence(FLAT, 2, len(first))
    evidence.add(np.column_stack([first, second]), np.array(trials))
    values = np.exp(evidence.log_e_values(effect)[:, 1])

    def mean(rate, other):
        return values @ (stats.binom.pmf(first, trials[0], rate) * stats.binom.pmf(second, trials[1], other))

    for rate in (0, 0.001, 0.05, 0.3, 0.5, 0.9, 0.999, 1):
        assert max(mean(rate, rate), mean(rate, 0.8 * rate)) <= 1 + 1e-12
    assert mean(0.2, 0.6) > 1


@pytest.mark.parametrize(
    ("rates", "trials", "looks"),
    [
        ([0.1, 0.1], 200, 100),
        ([0.5, 0.5], 1, 1500),
        ([0.001, 0.001], [5000, 200], 100),
        ([0.98, 0.98], [30, 900], 100),
        ([0.3, 0.3, 0.05], 10**5, 50),
    ],
)
def test_the_default_rule_keeps_false_wins_under_its_level(rates, trials, looks):
    assert EValue().simulate(rates, trials, looks, simulations=2000, seed=0).false_win_rate < 0.05


def test_a_drifting_rate_with_shifting_allocation_fools_only_the_totals():
    test, pooled = (
        bp.SequentialTest(trust_model=trust)
        .update([900, 100], [9000, 1000])
        .update([300, 2700], [1000, 9000])
        for trust in (False, True)
    )
    assert min(pooled.posterior.prob_best[1], pooled.history("prob_best")[-1, 1]) > 0.999
    assert [test.posterior.prob_best[1], test.history("prob_best")[-1, 1]] == pytest.approx(
        [0.5] * 2, abs=0.02
    )
    assert test.history("e_value").max() < 1


@pytest.mark.parametrize("rule", [EValue(), ProbabilityThreshold(), ExpectedLoss(1e-5), AsymmetricCost(19)])
def test_no_rule_favours_an_arm_that_is_worse_in_every_batch(rule):
    test = bp.sequential(successes=[[950, 40], [1000, 900]], trials=[[19000, 1000], [10000] * 2], rule=rule)
    assert test.winner in (None, "A")
    assert test.history("prob_best")[-1] == pytest.approx(test.posterior.prob_best, abs=0.002)
    assert test.history("prob_best")[-1, 0] > 0.99


def test_traffic_from_before_an_arm_joined_does_not_count_against_the_control():
    test = (
        bp.SequentialTest(rule="probability").update([950, 0], [19000, 0]).update([1000, 1000], [10000] * 2)
    )
    assert not test.stopped
    assert test.history("e_value").max() <= 1
    assert test.posterior.prob_best[1] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("rule", ["e-value", "probability"])
def test_segments_that_confound_the_arms_are_compared_apart(rule, tmp_path, capsys):
    cells = {"successes": [90, 8, 30, 250], "trials": [900, 100, 100, 900], "arms": ["old", "new"] * 2}
    table = pd.concat([pd.DataFrame(cells | {"strata": list("mmdd"), "batches": day}) for day in range(30)])
    columns = {name: column.to_numpy() for name, column in table.items()}
    assert bp.sequential(**columns | {"strata": None}, rule=rule, trust_model=True).winner == "new"
    assert bp.sequential(**columns, rule=rule).winner == "old"
    assert bp.sequential(**columns | {"batches": None}, rule=rule).posterior.conclusion() == "choose old"
    table.to_csv(tmp_path / "rows.csv", index=False)
    options = [word for name in table for word in (f"--{name}", name)] + ["--simulations", "20"]
    assert main(["sequential", str(tmp_path / "rows.csv"), *options, "--rule", rule, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["winner"] == "old"


def test_labelled_counts_and_priors_are_matched_to_the_arms():
    k, n = pd.Series({"new": 34, "old": 20}), pd.Series({"old": 190, "new": 200})
    test = bp.SequentialTest(["old", "new"], alpha={"new": 1, "old": 3}).update(k, n)
    assert test.posterior["theta"].alpha.tolist() == [23, 35]
    assert test.history("trials").tolist() == [[190, 200]]
    wide = bp.sequential(successes=pd.DataFrame([k]), trials=pd.DataFrame([n]))
    assert (wide.arms, wide.history("trials").tolist()) == (("new", "old"), [[200, 190]])
    with pytest.raises(bp.InputError, match="same labels"):
        bp.SequentialTest().update(k, n)


def test_the_default_rule_finds_a_real_difference_in_either_direction():
    higher = EValue().simulate([0.1, 0.12], 200, 100, simulations=1000, seed=0)
    lower = EValue().simulate([0.1, 0.12], 200, 100, simulations=1000, seed=0, lower_is_better=True)
    assert higher.power == higher.wins[1] > 0.99
    assert lower.power == lower.wins[0] > 0.99
    assert higher.expected_sample_size < 12_000


def test_peeking_at_the_plain_threshold_has_the_published_false_win_rates():
    found = ProbabilityThreshold(0.95).simulate([0.1, 0.1], 200, 100, seed=0)
    # The figures are rounded simulations themselves; the next test holds the exact ones.
    assert found.stopped[[0, 9, 19, 99]] == pytest.approx([0.10, 0.33, 0.41, 0.58], abs=0.025)
    assert found.false_win_rate == pytest.approx(found.stopped[-1])


def test_simulated_rates_match_an_exact_recursion_over_the_counts():
    rates, size, looks = (0.2, 0.3), 25, 6
    x = (np.arange(4000) + 0.5) / 4000
    step = np.outer(*(stats.binom.pmf(np.arange(size + 1), size, rate) for rate in rates))
    running, wins, used = np.ones((1, 1)), np.zeros(2), 0
    for look in range(1, looks + 1):
        used += 2 * size * running.sum()
        running = signal.convolve2d(running, step)
        k = np.arange(look * size + 1)[:, None]
        each = stats.beta(k + 1, look * size - k + 1)
        second = each.cdf(x) @ each.pdf(x).T / len(x)
        for arm, stop in enumerate([second <= 0.05, second >= 0.95]):
            wins[arm] += running[stop].sum()
            running[stop] = 0
    found = ProbabilityThreshold().simulate(rates, size, looks, simulations=40_000, seed=0)
    assert abs(found.false_win_rate - wins[0]) < 4 * found.error(wins[0])
    assert abs(found.power - wins[1]) < 4 * found.error(wins[1])
    assert found.expected_sample_size == pytest.approx(used, abs=4 * size * looks / 200)
    assert found.regret == pytest.approx(0.1 * (1 - found.power))


@pytest.mark.parametrize(("trials", "prior"), [([0, 3, 50], 1e-3), ([200, 200], 1), ([10**7, 40], 0.5)])
@pytest.mark.parametrize("lower", [False, True])
def test_the_ranking_of_simulated_tests_is_the_exact_one(trials, prior, lower):
    k = np.random.default_rng(0).binomial(trials, 0.1, (12, len(trials)))
    best, loss = rank_arms_batch(k + prior, trials - k + prior, lower)
    for i, successes in enumerate(k):
        model = bp.ABTest(successes=successes, trials=trials, alpha=prior, beta=prior, lower_is_better=lower)
        np.testing.assert_allclose([best[i], loss[i]], model.solve().standing[:2], atol=1e-6)


@pytest.mark.parametrize(
    ("rule", "passes"),
    [
        (EValue(0.01), lambda value: value >= 200),
        (ProbabilityThreshold(0.99), lambda value: value >= 0.99),
        (ExpectedLoss(1e-5), lambda value: value <= 1e-5),
        (AsymmetricCost(false_win=57, missed_win=3), lambda value: value >= 0.95),
    ],
)
def test_each_rule_stops_at_the_first_look_past_its_boundary(rule, passes):
    test = bp.sequential(successes=[[20, 24]] * 80, trials=[[200, 200]] * 80, rule=rule)
    assert test.winner == "B"
    assert 1 < test.stopped_at == 1 + np.argmax(passes(test.history(rule.statistic)[:, 1]))


def test_dearer_false_wins_are_rarer_and_keeping_the_control_is_none():
    found = [
        AsymmetricCost(cost).simulate([0.1, 0.1], 200, 10, simulations=2000, seed=0) for cost in (4, 19, 99)
    ]
    assert found[0].false_win_rate > found[1].false_win_rate > found[2].false_win_rate
    assert found[2].false_win_rate == found[2].wins[1]
    harmful = bp.SequentialTest(rule=AsymmetricCost(0.5)).update([90, 40], [400, 400])
    assert "Keep A" in harmful.findings(0.0)[0]


def test_the_first_decision_stands():
    test = bp.SequentialTest().update([10, 90], [200, 200]).update([900, 10], [1000, 1000])
    assert (test.winner, test.stopped_at) == ("B", 1)
    assert test.posterior.prob_best[0] > 0.99


def test_arms_that_report_in_turn_are_joined_into_one_block():
    apart = bp.SequentialTest().update([20, 0], [200, 0]).update([0, 45], [0, 210])
    together = bp.SequentialTest().update([20, 45], [200, 210])
    np.testing.assert_allclose(apart.history("e_value"), [[1, 1], together.history("e_value")[0]])


def test_the_plain_threshold_prints_its_true_rate():
    test = bp.sequential(successes=[[20, 20]] * 10, trials=[[200, 200]] * 10, rule="probability")
    percent = int(repr(test).split("false winner in ")[1].split("%")[0])
    assert percent == pytest.approx(33, abs=4.5)


@pytest.fixture
def users():
    rng = np.random.default_rng(0)
    arms = rng.choice(["A", "B"], 6000)
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(6000) // 500, "D")
    return pd.DataFrame({"day": days, "arm": arms, "bought": rng.random(6000) < 0.1 + 0.05 * (arms == "B")})


def test_every_form_of_table_gives_the_same_trajectory(users):
    long = users.groupby(["day", "arm"]).bought.agg(k="sum", n="size").reset_index()
    k, n = (long[name].to_numpy().reshape(-1, 2) for name in "kn")
    newest_first, by_arm = (
        pl.from_pandas(long.sort_values("day", ascending=False, kind="stable")),
        long.sort_values("arm", kind="stable"),
    )
    expected = bp.sequential(successes=k, trials=n)
    assert expected.winner == "B"
    for test in (
        bp.sequential(successes=k.cumsum(axis=0), trials=n.cumsum(axis=0), running_totals=True),
        bp.sequential(successes=long.k, trials=long.n, arms=long.arm),
        bp.sequential(successes=by_arm.k, trials=by_arm.n, arms=by_arm.arm),
        bp.sequential(
            successes=newest_first["k"],
            trials=newest_first["n"],
            arms=newest_first["arm"],
            batches=newest_first["day"],
        ),
        bp.sequential(successes=users.bought, arms=users.arm, batches=users.day),
    ):
        np.testing.assert_allclose(test.history("e_value"), expected.history("e_value"))


def test_a_longer_table_of_users_repeats_the_looks_of_a_shorter(users):
    short, long = (bp.sequential(successes=users.bought[:n], arms=users.arm[:n]) for n in (3010, 6000))
    np.testing.assert_array_equal(short.history("e_value"), long.history("e_value")[: len(short.batches)])
    assert f"last {3010 - short.history('trials')[-1].sum():.0f} rows wait" in repr(short)


def test_cookie_cats(outside):
    table = pl.read_csv(outside / "cookie_cats_batches.csv")
    data = {"successes": table["retained_day7"], "trials": table["users"], "arms": table["arm"]}
    default, plain = (
        bp.sequential(**data, batches=table["batch"], rule=r) for r in ("e-value", "probability")
    )
    assert (plain.winner, plain.stopped_at) == ("gate_30", 2)
    assert not default.stopped
    assert default.history("trials")[-1].tolist() == [44_700, 45_489]
    np.testing.assert_allclose(default.posterior.prob_best, bp.ABTest(**data).solve().prob_best)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EValue(level=5), "level=5"),
        (lambda: ProbabilityThreshold(0.4), "threshold=0.4"),
        (lambda: ExpectedLoss(0), "tolerance=0"),
        (lambda: AsymmetricCost(-1), "false_win=-1"),
        (lambda: bp.SequentialTest(rule="bayes"), "rule='bayes'"),
        (lambda: bp.SequentialTest(10**9), "at most 50 arms"),
        (lambda: bp.SequentialTest().update([1, 2, 3], [5, 5, 5]), "same length"),
        (lambda: bp.SequentialTest().update([6, 2], [5, 5]), "exceed"),
        (lambda: bp.SequentialTest().error_rates(), "needs a batch"),
        (lambda: EValue().simulate([0.1, 1.2], 10, 5), r"rates\[1\]=1.2"),
        (lambda: EValue().simulate([0.1, 0.1], 10), "give looks"),
        (lambda: EValue().simulate([0.1, 0.1], 10, 5, simulations=10**9), "simulations must be at most"),
        (lambda: EValue().simulate([0.1, 0.1], 10, 10**5, simulations=10**7), "simulations times looks"),
        (lambda: EValue().simulate([0.1, 0.1], 10, 10**9), "looks must be at most"),
        (
            lambda: bp.sequential(successes=[1, 2, 3], trials=[5] * 3, arms=list("ABA")),
            "batches must be given",
        ),
        (lambda: bp.sequential(successes=[0, 1] * 20, arms=["A"] * 20 + ["B"] * 20), "order of arrival"),
        (
            lambda: bp.sequential(
                successes=[[i, i] for i in range(1, 6)], trials=[[9 * i] * 2 for i in range(1, 6)]
            ),
            "running_totals",
        ),
        (
            lambda: bp.sequential(successes=[[2, 2], [1, 3]], trials=[[5, 5], [9, 9]], running_totals=True),
            "batch '2'",
        ),
        (lambda: bp.sequential(successes=[], trials=[], arms=[]), "at least 1"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(bp.InputError, match=message):
        call()


def test_the_command_prints_json_and_writes_a_report_in_which_labels_stay_text(users, tmp_path, capsys):
    users.replace({"B": "=<b>$x^{"}).to_csv(tmp_path / "users.csv", index=False)
    command = ["sequential", str(tmp_path / "users.csv"), "--successes", "bought", "--arms", "arm"]
    assert main([*command, "--batches", "day", "--json", "--out", str(tmp_path / "out")]) == 0
    answer = json.loads(capsys.readouterr().out)
    expected = bp.sequential(successes=users.bought, arms=users.arm, batches=users.day)
    assert (answer["winner"], answer["stopped_at"]) == ("=<b>$x^{", expected.stopped_at)
    assert "=<b>" not in (tmp_path / "out/report.html").read_text()
    assert "\"'=<b>" in (tmp_path / "out/trajectory.csv").read_text()
    assert (tmp_path / "out/figures/trajectory.png").read_bytes().startswith(b"\x89PNG")

    assert main([*command, "--threshold", "0.9"]) == 2
    assert main([*command, "--rule", "cost"]) == 2
    assert "needs --false-win" in capsys.readouterr().err


@pytest.mark.parametrize("rule", [EValue(), ProbabilityThreshold(), ExpectedLoss(1e-3), AsymmetricCost(19)])
def test_figures_draws_the_trajectory_of_a_sequential_test(rule):
    test = bp.sequential(successes=[[20, 34]] * 5, trials=[[200, 200]] * 5, rule=rule)
    panels = bp.figures(test)["trajectory"].figure.axes
    np.testing.assert_allclose(panels[1].lines[1].get_ydata(), test.history("prob_best")[:, 1])
    assert panels[-1].lines[2].get_ydata()[0] == rule.boundary(2)
    assert panels[-1].lines[3].get_xdata()[0] == 400 * test.stopped_at


@pytest.mark.parametrize("setting", ["threshold", "rope", "level"])
def test_a_setting_that_the_rule_would_ignore_is_refused(setting):
    with pytest.raises(bp.InputError, match=f"got {setting}=0.99"):
        bp.SequentialTest(2, "probability", **{setting: 0.99})


@pytest.mark.parametrize("rule", [ProbabilityThreshold(), ExpectedLoss(1e-3), AsymmetricCost(1)])
def test_no_rule_stops_while_an_arm_has_no_trials(rule):
    test = bp.SequentialTest(2, rule).update([1, 0], [1000, 0])
    assert test.findings()[0].startswith("Keep going: no winner after 1 look and")
    assert test.simulate(simulations=10, seed=0).false_win_rate == 0
    assert test.update([0, 50], [0, 100]).winner == "B"


@pytest.mark.parametrize("trials", [[100, 200], [100, 200, 300], [1000, 1100, 1200, 1300]])
def test_short_or_slow_running_totals_are_not_taken_for_new_counts(trials):
    trials = np.transpose([trials, trials])
    with pytest.raises(bp.InputError, match="running_totals must be given"):
        bp.sequential(successes=trials // [10, 5], trials=trials)
