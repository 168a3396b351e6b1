"""The compare command: its statuses, the draws that it takes, and the demo that is built on it."""

import json
from pathlib import Path

import numpy as np
import pytest

import bayes_ppl as bp
from bayes_ppl.cli import demo
from bayes_ppl.io.results.netcdf import to_netcdf
from bayes_ppl.samplers import fit

COIN = "compare beta-binomial --successes 30 --trials 50"
ARMS = "compare ab-test --successes 10 30 --trials 50 50 --json --draws"


@pytest.fixture(scope="module")
def theta():
    return np.random.default_rng(0).beta([11, 31], [41, 21], (4, 1000, 2))


def test_compare_without_out_writes_nothing_and_repeats_itself(command):
    first, second = command(COIN + " --json --seed 3"), command(COIN + " --json --seed 3")
    assert (first.status, first.json["verdict"], first.json["seed"]) == (0, "agree", 3)
    assert first.out == second.out
    assert "sampling" in first.err
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_a_study_and_the_command_can_judge_plain_pm_sample_and_say_what_was_checked(command, monkeypatch):
    text = 'version = 1\nmodel = "beta-binomial"\nsampler = "pymc"\nfields = { successes = 30, trials = 50 }'
    Path("a.toml").write_text(text)
    answer = command(COIN + " --sampler pymc --json").json
    assert (answer["verdict"], answer["sampler"], answer["form"]) == (
        "agree",
        "pm.sample",
        "the textbook model",
    )
    assert "draws by pm.sample, on the textbook model" in answer["checked"]
    assert "whether the model fits the data" in answer["not_checked"]
    # A second run of pm.sample would take seconds, so a quicker sampler answers to that choice here.
    monkeypatch.setattr(
        fit, "plain_sampler", lambda model: fit.CounterpartSampler(model.counterpart(), form="plain")
    )
    assert bp.read_study("a.toml").run().result.form == "plain"
    refused = command(COIN + " --sampler pymc --draws fit.nc")
    assert (refused.status, "not both" in refused.err) == (2, True)


def test_a_wrong_formula_exits_1(command, monkeypatch):
    monkeypatch.setattr(bp.BetaBinomial, "_totals", lambda self: (self.successes + 1, self.trials + 1))
    done = command(COIN)
    assert done.status == 1
    assert "disagree (formula)" in done.out


def test_compare_saves_a_result_that_report_redraws(command):
    done = command(COIN + " --out first")
    assert done.status == 0
    assert "Do the engines agree? Yes" in done.out
    assert "Does the model fit the data? " in done.out
    Path("first/report.html").unlink()
    assert command("report first --format pdf").out == done.out
    assert Path("first/report.html").exists()
    assert {path.suffix for path in Path("first/figures").iterdir()} == {".pdf"}


def write_netcdf(theta):
    model = bp.ABTest(successes=[10, 30], trials=[50, 50])
    Path("fit.nc").write_bytes(to_netcdf(model.solve().to_tree({"theta": theta})))
    return "fit.nc"


def write_npz(theta):
    np.savez("fit.npz", theta=theta, other=[1])
    return "fit.npz"


def write_table(theta):
    rows = [f"{c},{d},{theta[c, d, 1]},{theta[c, d, 0]}\n" for c, d in np.ndindex(theta.shape[:2])]
    Path("fit.csv").write_text("chain,draw,theta[1],theta[0]\n" + "".join(sorted(rows)))
    return "fit.csv"


def write_cmdstan(theta, diverging=0):
    for i, chain in enumerate(theta):
        head = "# model = arms\n#   save_warmup = true\nlp__,divergent__,theta.1,theta.2\n-9,1,0.9,0.1\n"
        rows = "".join(f"-1,{diverging},{a},{b}\n" for a, b in chain)
        Path(f"{i}.csv").write_text(
            f"{head}# Adaptation terminated\n# Step size = 1\n{rows}# \n#  Elapsed Time\n"
        )
    return "0.csv 1.csv 2.csv 3.csv"


@pytest.mark.parametrize("write", [write_netcdf, write_npz, write_table, write_cmdstan])
def test_draws_in_any_format_are_the_ones_tested(command, theta, write):
    done = command(f"{ARMS} {write(theta)}")
    test = done.json["draws_test"]
    assert (done.status, test["chains"], test["draws"]) == (0, 4, 1000)
    assert [row["sampled_mean"] for row in test["table"]] == pytest.approx(theta.mean(axis=(0, 1)), rel=1e-12)


def test_biased_draws_exit_1_and_doubtful_ones_exit_3(command, theta):
    biased = command(f"{ARMS} {write_npz(theta + 0.02)}")
    assert (biased.status, biased.json["cause"]) == (1, "sampler")
    assert command(f"{ARMS} {write_npz(theta[:, :20])}").status == 3
    assert command(f"{ARMS} {write_cmdstan(theta, diverging=1)}").status == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("fit.nc", b"\x89HDF\r\n cut short", "not readable as netCDF-4"),
        ("fit.npz", b"PK\x03\x04 cut short", "not an archive"),
        ("fit.csv", b"chain,p\n1,0.5\n", "must be named theta; got chain, p"),
        ("fit.csv", b"chain,theta.1\n1,0.5\n1,0.4\n2,0.5\n", "equally long"),
        ("fit.csv", b"chain,theta.1\n1,0.5\n", "all 2 elements"),
    ],
)
def test_unusable_draws_exit_2(command, name, content, message):
    Path(name).write_bytes(content)
    done = command(f"{ARMS} {name}")
    assert done.status == 2
    assert message in done.err


def test_the_demo_holds_the_published_data():
    exact = {name: study.model.solve() for name, study in demo.studies(0).items()}
    assert exact["placenta-previa"]["theta"].interval(0.95) == pytest.approx((0.41506549, 0.47719977))
    assert exact["newcomb"].model.x.std(ddof=1) == pytest.approx(exact["newcomb"].model.noise_sd, abs=0.005)
    assert exact["baseball"].model.replace(prior="uniform").solve().log_evidence == pytest.approx(-52.544821)
    assert exact["nile"].log_evidence == pytest.approx(-635.4719904950)
    assert exact["aspirin"].prob_best[1] > 0.9999


@pytest.mark.sweep
def test_the_demo_keeps_agreement_apart_from_fit(command):
    done = command("demo --out shown")
    lines = {line.split()[0]: line for line in done.out.splitlines()}
    assert (done.status, list(lines)) == (0, list(demo.studies(0)))
    assert all("engines: agree" in line for line in lines.values())
    assert "fit: FAILS (minimum" in lines["newcomb"]
    for name in lines:
        assert f'href="{name}/report.html"' in Path("shown/index.html").read_text()
        assert json.loads(Path("shown", name, "result.json").read_text())["verdict"] == "agree"
