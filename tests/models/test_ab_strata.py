"""Rows that repeat an arm: compared within strata, pooled where that is safe, and seen by the checks."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayes_ppl as bp
from bayes_ppl.cli.main import main
from tests.oracles import ab_shapes

ARMS, DAYS = ["old", "new", "old", "new"], ["mon", "mon", "tue", "tue"]
K, N = np.array([950, 40, 1000, 900]), np.array([19_000, 1000, 10_000, 10_000])


def rates(k, n, **fields):
    return bp.ABTest(successes=k, trials=n, **fields)


def counts(k, n, **fields):
    return bp.ABCounts(counts=k, exposure=n, **fields)


def ratings(k, n, **fields):
    return bp.ABRatings(counts=np.column_stack([np.subtract(n, k), k]), **fields)


MODELS = [rates, counts, ratings]
FEW = {"comparison_draws": 5000}


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("strata", [None, DAYS])
@pytest.mark.parametrize("lower", [False, True])
def test_an_arm_that_is_worse_in_every_batch_does_not_win(make, strata, lower):
    posterior = make(K, N, arms=ARMS, strata=strata, control="old", lower_is_better=lower, **FEW).solve()
    assert posterior.conclusion() == ("choose new" if lower else "choose old")
    assert posterior.lift("new").median() == pytest.approx(-0.01, abs=3e-4)
    assert "Simpson" in posterior.findings()[1]


@pytest.mark.parametrize("make", MODELS)
def test_batches_that_cannot_be_paired_give_no_recommendation(make):
    model = make([*K, 95], [*N, 1900], arms=[*ARMS, "old"], rope=0.5, control="old", **FEW)
    advice = model.solve().recommendation
    assert (advice.action, advice.arm) == ("undecided", "old")
    assert "Give strata" in advice.reason
    for pooled in model.replace(trust_model=True, rope=None), model.replace(strata=[0] * 5, rope=None):
        assert pooled.solve().conclusion() == "choose new"


def test_daily_counts_of_an_arm_that_joined_late_give_no_recommendation():
    posterior = bp.ABCounts(counts=[50, 52, 49, 100, 104, 95, 97], arms=["old"] * 5 + ["new"] * 2).solve()
    assert "Give strata" in posterior.recommendation.reason


def test_an_update_is_a_batch_too():
    first = rates(K[:2], N[:2], arms=ARMS[:2], **FEW).solve()
    second = first.update(successes=K[2:], trials=N[2:])
    assert second.conclusion() == "choose old"
    assert second.update(successes=[5, 4], trials=[50, 50])["theta"].shape == (2, 3)
    with pytest.raises(bp.InputError, match="strata must be given for new rows"):
        second.update(successes=K, trials=N, arms=ARMS)


@pytest.mark.parametrize(
    ("k", "n", "arms"),
    [
        ([10, 30, 300, 330], [400] * 4, "ABAB"),
        ([100, 15, 20, 290], [1000, 100, 200, 2000], "ABAB"),
        ([100, 20, 300], [1000, 200, 2000], "AAB"),
        ([10, 50, 300], [400] * 3, "AAB"),
    ],
)
def test_rows_are_pooled_where_that_cannot_reverse_the_answer(k, n, arms):
    posterior = rates(k, n, arms=list(arms)).solve()
    totals = [
        [sum(x for x, arm in zip(each, arms, strict=True) if arm == name) for name in "AB"] for each in (k, n)
    ]
    assert posterior.findings() == rates(*totals).solve().findings()


def test_a_ramp_up_between_equal_arms_names_a_winner_no_more_often_than_the_threshold_allows():
    rng = np.random.default_rng(0)
    tests = [ab_shapes.ramp(10, rng) for _ in range(300)]
    assert (
        ab_shapes.chosen(bp.ABTest(**each, comparison_draws=1000) for each in tests).max() < 0.05 + 3 * 0.0126
    )
    assert ab_shapes.chosen(bp.ABTest(**each, trust_model=True) for each in tests)[1] > 0.5


def test_the_stratified_posterior_and_evidence_match_integrals():
    k, n = np.array([3, 9, 20, 14, 2]), np.array([20, 30, 60, 20, 15])
    posterior = rates(k, n, arms=list("ABABA"), strata=list("xxyyx"), alpha=2, beta=3).solve()
    weights = np.array([35 * 30 / 65, 60 * 20 / 80])
    weights /= weights.sum()
    cells = [([0, 4], 0), ([2], 1), ([1], 0), ([3], 1)]
    grid = (np.arange(2000) + 0.5) / 2000
    masses, evidence = [], 0.0
    for own, stratum in cells:

        def joint(p, own=own, w=weights[stratum]):
            return stats.beta.pdf(p, 2 * w, 3 * w) * np.prod([stats.binom.pmf(k[i], n[i], p) for i in own], 0)

        evidence += np.log(integrate.quad(joint, 0, 1, epsabs=0)[0])
        masses.append(np.histogram(grid * weights[stratum], 1000, (0, 1), weights=joint(grid))[0])
    a, b = (each / each.sum() for each in (np.convolve(*masses[:2]), np.convolve(*masses[2:])))
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-8)
    assert abs(posterior.prob_best[1] - b @ (a.cumsum() - a / 2)) < 4 * posterior.standing.prob_best_error[1]


def test_many_strata_add_no_prior_counts():
    posterior = rates(
        [0, 0] * 200, [10, 100] * 200, arms=["A", "B"] * 200, strata=np.arange(400) // 2, **FEW
    ).solve()
    assert posterior.lift().mean() == pytest.approx(
        1 / 20_002 - 1 / 2002, abs=4 * posterior.lift().mean_error
    )


def test_a_stratum_that_lacks_an_arm_counts_for_nothing():
    posterior = rates([5, 100, 100], [1000] * 3, arms=list("AAB"), strata=[1, 2, 2]).solve()
    assert posterior.prob_best[1] == pytest.approx(0.5, abs=0.005)
    assert "count for nothing: 1 of 2" in posterior.findings()[1]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"strata": [1, 2, 1, 2]}, "every arm"),
        ({"strata": [1, 1, 2]}, "same length"),
        ({"strata": [1, 1, 2, None]}, "missing label"),
        ({"successes": [1, 0, 1, 1], "trials": [2] * 4, "strata": DAYS}, "Join neighbouring strata"),
        (
            {"successes": [0] * 6000, "trials": None, "arms": [0, 1] * 3000, "strata": np.arange(6000) // 2},
            "5,000",
        ),
    ],
)
def test_unusable_strata_are_refused(fields, message):
    with pytest.raises(bp.InputError, match=message):
        bp.ABTest(**{"successes": K, "trials": N, "arms": ARMS} | fields)


@pytest.mark.parametrize("make", MODELS)
def test_the_predictive_check_sees_batches_that_one_rate_does_not_fit(make):
    def flagged(k, **fields):
        return bp.ppc(
            make(k, [400] * 4, arms=list("AABB"), **fields), engine="exact", draws=1000, seed=0
        ).flagged

    assert "spread between an arm's rows" in flagged([10, 300, 150, 160])
    assert not flagged([148, 162, 150, 160])


@pytest.fixture
def users():
    rng = np.random.default_rng(0)
    day = rng.choice(["mon", "tue"], 3000)
    arm = np.where(rng.random(3000) < np.where(day == "mon", 0.1, 0.9), "new", "old")
    chance = np.where(day == "mon", 0.2, 0.6) - 0.12 * (arm == "new")
    return pd.DataFrame({"day": day, "arm": arm, "bought": (rng.random(3000) < chance).astype(int)})


def test_raw_rows_a_command_and_a_study_give_the_answer_of_the_counts(users, tmp_path, capsys):
    table = users.groupby(["arm", "day"]).bought.agg(["sum", "size"]).reset_index()
    expected = rates(table["sum"].rename("bought"), table["size"], arms=table.arm, strata=table.day).solve()
    assert expected.conclusion() == "choose old"
    assert (
        bp.ABTest(successes=users.bought, arms=users.arm, strata=users.day).solve().findings()
        == expected.findings()
    )
    stars = bp.ABRatings(x=users.bought, arms=users.arm, strata=users.day)
    assert stars.counts[:, 1].tolist() == table["sum"].tolist()

    users.to_csv(tmp_path / "users.csv", index=False)
    options = ["--successes", "bought", "--arms", "arm", "--strata", "day", "--json"]
    assert main(["solve", "ab-test", str(tmp_path / "users.csv"), *options]) == 0
    assert json.loads(capsys.readouterr().out)["findings"] == expected.findings()
    (tmp_path / "study.toml").write_text(
        'version = 1\nmodel = "ab-test"\nchecks = []\ndata = "users.csv"\n'
        '[columns]\nsuccesses = "bought"\narms = "arm"\nstrata = "day"\n'
    )
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    assert bp.load(tmp_path / "out").exact.findings() == expected.findings()


def test_labelled_totals_are_matched_by_label_and_name_the_arms(users):
    k, n = users.groupby("arm").bought.sum(), users.arm.value_counts().sort_index(ascending=False)
    plain = rates(k.to_numpy(), n[k.index].to_numpy(), arms=["new", "old"], alpha=[2, 3]).solve()
    labelled = rates(k, n, alpha={"old": 3, "new": 2}).solve()
    assert labelled.findings() == plain.model.with_headings(successes="bought").solve().findings()
    assert (
        labelled.update(successes=k[::-1], trials=n).model.tally()["trials"].tolist()
        == (2 * n[::-1]).tolist()
    )
    assert labelled.predictive(n).mean() == pytest.approx(plain.predictive(n[::-1].to_numpy()).mean())
    assert counts(k, n).tally()["rate"] == pytest.approx(k / n[k.index])

    table = pd.crosstab(users.arm, 4 * users.bought + 1)
    stars = bp.ABRatings(counts=table).solve().update(counts=table.iloc[::-1, ::-1]).model
    assert (stars.names, stars.scores.tolist()) == (("new", "old"), [1, 5])
    assert stars.tally()["mean"] == pytest.approx(1 + 4 * k / n[k.index])
    for kind in bp.ABNormal, bp.ABLogNormal, bp.ABRevenue, bp.ABWaiting:
        x = pd.Series([1.0, 2, 4, 8], index=list("pqrs"))
        model = kind(x=x, arms=pd.Series(list("BBAA"), index=list("srqp")))
        assert model.arms.tolist() == list("AABB")


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_no_order_of_the_rows_chooses_the_arm_that_lost_in_every_batch(order):
    for k, n in (
        ([950, 40, 1000, 900], [19_000, 1000, 10_000, 10_000]),
        ([81, 234, 192, 55], [87, 270, 263, 80]),
    ):
        k, n, arms = (np.array(column)[list(order)] for column in (k, n, ["old", "new"] * 2))
        models = [
            bp.ABTest(successes=k, trials=n, arms=arms, comparison_draws=1000),
            bp.ABRatings(counts=np.column_stack([n - k, k]), arms=arms, comparison_draws=1000),
        ]
        assert all(model.solve().conclusion() != "choose new" for model in models)


def test_a_sequential_test_does_not_sum_segments_that_mislead():
    rows = {"successes": [950, 40, 1000, 900], "arms": ["old", "new"] * 2, "batches": [1] * 4}
    uneven = [19_000, 1000, 10_000, 10_000]
    with pytest.raises(bp.InputError, match="strata must give the segment"):
        bp.sequential(**rows, trials=uneven)
    assert bp.sequential(**rows, trials=uneven, trust_model=True).winner == "new"
    assert bp.sequential(**rows, trials=[10_000] * 4).winner == "old"
    with pytest.raises(bp.InputError, match="batches must be given"):
        bp.sequential(successes=[950, 900, 1000, 40], trials=sorted(uneven)[::-1], arms=rows["arms"])


def test_a_leader_that_loses_in_only_a_few_draws_passes_the_referee():
    rows = {"arms": list("ABAABB"), "strata": [1, 1, 2, 3, 3, 4]}
    model = bp.ABTest(successes=[0, 3, 30, 0, 7, 65], trials=[20, 15, 100, 300, 200, 100], **rows)
    assert 0 < model.solve().expected_loss[1] < 1e-6
    assert not bp.compare(model, sample=False, seed=0).answer_faults
