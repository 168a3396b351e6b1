"""Draws against other draws, and in the forms that other libraries hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayes_ppl as bp
from tests.oracles.ports import DATA, port
from tests.oracles.two_samplers import RIGHT, WRONG, funnel, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NORMAL = RIGHT["Normal"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", RIGHT)
def test_two_right_samplers_agree(name, rng):
    result = bp.check_draws(run(rng, RIGHT[name]), run(rng, RIGHT[name], 0.0, 2000))
    assert result, result
    assert "any fault that the two sets share" in result.not_checked


@pytest.mark.parametrize("name", WRONG)
def test_a_difference_is_found_whichever_set_comes_first(name, rng):
    wrong, right = (run(rng, shaping) for shaping in WRONG[name])
    for result in (bp.check_draws(wrong, right), bp.check_draws(right, wrong)):
        kinds = {fault.kind for fault in result.faults}
        assert kinds == {{"mean": "location", "sd": "spread"}.get(name.split()[0], "dependence")}


def test_the_error_of_the_other_draws_is_allowed_for(rng):
    long, short = run(rng, NORMAL, 0.0, 20_000), run(rng, NORMAL, 0.0, 100)
    short["x"] += 0.08 - short["x"].mean()
    assert bp.check_draws(long, {"x": stats.norm(0.08)}).verdict == "disagree"
    result = bp.check_draws(long, short)
    assert result.verdict != "disagree"
    assert result.table["error_in_mcse"][0] == pytest.approx(-0.08 * 400**0.5, rel=0.25)


def test_badly_mixed_other_draws_settle_nothing(rng):
    apart = {"x": run(rng, NORMAL)["x"] + np.arange(5, 9)[:, None]}
    for other in (apart, run(rng, NORMAL, 0.995), {"x": np.zeros((4, 1000))}):
        assert bp.check_draws(run(rng, NORMAL), other).verdict == "inconclusive"


def test_trouble_that_ranks_hardly_feel_rules_out_agreement(rng):
    right = run(rng, NORMAL)
    far_mode, wild = (
        run(rng, NORMAL)["x"] + jump * (rng.random((4, 1000)) < p) for jump, p in ((30, 0.004), (1e4, 5e-4))
    )
    diverged = run(rng, NORMAL) | {"diverging": rng.random((4, 1000)) < 0.01}
    for other, words in (
        ({"x": far_mode}, "missed mode"),
        ({"x": wild}, "outlying"),
        (diverged, "diverged"),
        (right, "both"),
    ):
        for result in (bp.check_draws(right, other), bp.check_draws(other, right)):
            assert result.verdict == "inconclusive"
            assert words in " ".join(result.reasons)


def test_rounding_and_constants_are_no_difference(rng):
    def with_constants(z):
        return {
            "x": np.stack([z[..., 0], (z[..., 1] + 0.1) - z[..., 1] + 9.9], -1),
            "step": 0.1 * (z[..., 2] > 0),
        }

    single = {name: x.astype(np.float32) for name, x in run(rng, with_constants).items()}
    assert bp.check_draws(run(rng, with_constants), single)
    narrow = [{"x": 1000 + 0.002 * run(rng, NORMAL)["x"]} for _ in "ab"]
    result = bp.check_draws(narrow[0], {"x": narrow[1]["x"].round(2)})
    assert (result.verdict, "rounding" in result.reasons[0]) == ("inconclusive", True)


def test_either_set_may_be_weighted(rng):
    x = rng.normal(0.5, 1.5, (4, 2000))
    weights, right = stats.norm.logpdf(x) - stats.norm.logpdf(x, 0.5, 1.5), run(rng, NORMAL)
    assert bp.check_draws({"x": x}, right, log_weights=weights)
    assert bp.check_draws(right, {"x": x, "log_weights": weights})
    assert bp.check_draws({"x": x}, right, log_weights=weights / 2).verdict == "disagree"


def test_quantities_see_what_pairs_cannot(rng):
    def parity(z):
        return {"x": np.dstack([z[..., 0], z[..., 1], np.abs(z[..., 2]) * np.sign(z[..., 0] * z[..., 1])])}

    result = bp.check_draws(
        run(rng, parity), {"x": rng.normal(size=(4, 1000, 3))}, quantities={"all": lambda x: x.prod()}
    )
    assert result.faults[0].variable == "all"


def frame_of(draws):
    columns = {"mu": draws["mu"].ravel(), "tau": draws["tau"].ravel()}
    columns |= {f"theta[{i + 1}]": draws["theta"][..., i].ravel() for i in range(10)}
    return pd.DataFrame(
        {"chain": np.repeat(np.arange(4), 1000), "draw": np.tile(np.arange(1000), 4), **columns}
    )


def test_frames_and_files_give_the_verdict_of_the_arrays(rng, tmp_path):
    draws, other = run(rng, funnel), run(rng, funnel)
    expected = bp.check_draws(draws, other)
    frame, paths = frame_of(draws), [tmp_path / f"{chain}.csv" for chain in range(4)]
    frame.to_csv(tmp_path / "all.csv")
    for path, (_, own) in zip(paths, frame.groupby("chain"), strict=True):
        table = own.assign(chain=0.0).rename(columns={"chain": "lp__"}).drop(columns="draw")
        path.write_text("# model = funnel\n" + table.to_csv(index=False).replace("[", ".").replace("]", ""))
    forms = [
        frame.sample(frac=1, random_state=0).assign(note="text"),
        frame.set_index(["chain", "draw"]),
        pl.from_pandas(frame),
        expected.fit["posterior"].to_dataset().to_dataframe(),
        str(tmp_path / "all.csv"),
        paths,
    ]
    for form in forms:
        assert bp.check_draws(form, other).bound == pytest.approx(expected.bound)
    assert bp.check_draws(frame_of(other), paths).bound == pytest.approx(bp.check_draws(other, draws).bound)
    assert bp.check_draws(paths, {"mu": stats.norm()})


def test_weights_follow_the_rows_of_a_frame(rng):
    frame = pd.DataFrame({"chain": np.arange(4000) % 4, "x": rng.normal(0, 2, 4000)})
    assert bp.check_draws(frame, {"x": stats.norm()}, log_weights=-3 / 8 * frame["x"] ** 2)


def test_labels_are_matched_and_lone_variables_are_listed(rng):
    x = rng.normal([0, 5], 1, (2, 4, 1000, 2))
    result = bp.check_draws(
        {"b[new]": x[0, ..., 1] + 1, "b[old]": x[0, ..., 0], "extra": x[0, ..., 0]},
        {"b[old]": x[1, ..., 0], "b[new]": x[1, ..., 1]},
    )
    assert [fault.variable for fault in result.faults] == ["b[new]"]
    assert "extra, which only one set holds" in result.not_checked
    with pytest.raises(bp.InputError, match="must share a variable; got a and b"):
        bp.check_draws({"a": x[0]}, {"b": x[1]})


def test_an_emcee_sampler_loses_its_warm_up(rng):
    emcee = pytest.importorskip("emcee")
    sampler = emcee.EnsembleSampler(32, 2, lambda x: -np.sum((x - [0, 3]) ** 2, axis=1) / 2, vectorize=True)
    with pytest.raises(bp.InputError, match="has been run"):
        bp.check_draws(sampler, {"a": stats.norm()})
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(rng.normal(20, 0.01, (32, 2)), 2000)
    result = bp.check_draws(sampler, {"a": stats.norm(), "b": stats.norm(3)})
    assert result, result
    assert "left out as warm-up" in result.reasons[1]
    assert bp.check_draws(sampler, {"a": stats.norm(), "b": stats.norm(3.3)}).faults[0].variable == "b"
    assert bp.check_draws({"x": rng.normal([0, 3], 1, (4, 1000, 2))}, sampler)
    with pytest.raises(bp.InputError, match="parameter_names"):
        bp.check_draws(sampler, {"a": stats.norm([0, 0, 0])})
    sampler.parameter_names = {"b": 1, "a": 0}
    assert bp.check_draws(sampler, {"b": stats.norm(3), "a": stats.norm()})


@pytest.mark.slow
@pytest.mark.numpyro
def test_a_numpyro_run_is_read_by_chain():
    import jax
    import numpyro

    def model():
        numpyro.sample("x", numpyro.distributions.Normal(np.array([0.0, 3.0]), 1))

    options = {"num_warmup": 200, "num_samples": 1000, "num_chains": 2, "chain_method": "vectorized"}
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), progress_bar=False, **options)
    with pytest.raises(bp.InputError, match="has been run"):
        bp.check_draws(mcmc, {"x": stats.norm([0, 3])})
    mcmc.run(jax.random.key(0))
    result = bp.check_draws(mcmc, {"x": stats.norm([0, 3])})
    assert (result.verdict, result.draws_test.chains, result.draws_test.divergences) == ("agree", 2, 0)


@pytest.mark.slow
def test_a_comparison_of_two_samplers_is_saved_with_its_report(rng, tmp_path):
    result = bp.check_draws(*(run(rng, shaping) for shaping in WRONG["correlation 0.15 for 0"]))
    result.save(tmp_path / "out")
    assert "Do the draws match the other draws?" in (tmp_path / "out" / "report.html").read_text()
    assert str(bp.load(tmp_path / "out").result) == str(result)


@pytest.mark.slow
@pytest.mark.stan
def test_a_cmdstanpy_fit_and_its_files_are_read_alike(tmp_path):
    import cmdstanpy

    model = port("schools", "stan")
    program = cmdstanpy.CmdStanModel(exe_file=model._executable)
    options = {"data": DATA, "seed": 1, "output_dir": tmp_path, "sig_figs": 17}
    fit = program.sample(save_warmup=True, adapt_delta=0.99, show_progress=False, **options)
    truth = bp.derive(model)
    results = [
        bp.check_draws(draws, truth) for draws in (fit, sorted(tmp_path.glob("*[0-9].csv")), fit.draws_pd())
    ]
    assert [(r.verdict, r.draws_test.draws, r.draws_test.divergences) for r in results] == [
        ("agree", 1000, 0)
    ] * 3
    assert [r.bound for r in results] == pytest.approx([results[0].bound] * 3)
    approximate = program.variational(require_converged=False, **options)
    assert bp.check_draws(approximate, fit).verdict == "disagree"
    with pytest.raises(bp.InputError, match="holds draws"):
        bp.check_draws(program.optimize(jacobian=True, **options), truth)
