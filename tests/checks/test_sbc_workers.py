import os
import signal
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_ppl as bp

MODEL = bp.BetaBinomial.example()
#: The stored simulations that are run again on resuming.
REPEATED = 4


def sbc(engine="exact", **options):
    return bp.sbc(MODEL, engine, **{"simulations": 200, "seed": 0, "progress": False} | options)


def logged(folder, *, stop_at=None):
    """An exact posterior function that notes each call, and can have its process end abruptly, once."""

    def posterior(model):
        with open(folder / "calls", "a") as file:
            print(os.getpid(), file=file)
        if stop_at and len((folder / "calls").read_text().split()) >= stop_at:
            try:
                (folder / "stopped").touch(exist_ok=False)
            except FileExistsError:
                return model.solve()
            os.kill(os.getpid(), signal.SIGKILL)
        return model.solve()

    return posterior


def calls(folder):
    return (folder / "calls").read_text().split()


def test_other_processes_give_the_same_ranks(tmp_path):
    parallel = sbc(logged(tmp_path), workers=2)
    assert str(os.getpid()) not in calls(tmp_path)
    np.testing.assert_array_equal(parallel.ranks, sbc(logged(tmp_path), workers=1).ranks)


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="there is one core")
def test_only_many_cases_go_to_other_processes_by_default():
    few, many = (bp.sweep(lambda _: {"process": os.getpid()}, range(n))["process"] for n in (199, 200))
    assert set(few) == {os.getpid()}
    assert os.getpid() not in many


def test_work_that_cannot_be_sent_stays_in_this_process():
    lock = threading.Lock()

    def check(case):
        return {"locked": lock.locked()}

    assert not bp.sweep(check, range(200))["locked"].any()
    with pytest.raises(bp.InputError, match="use workers=1"):
        bp.sweep(check, range(200), workers=2)


def test_an_executor_gives_the_same_ranks():
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(sbc(client=pool).ranks, sbc().ranks)


def test_calibration_within_a_sweep_runs_on_the_sweeps_workers():
    def check(model, seed):
        return bp.sbc(model, "exact", simulations=30, seed=seed, workers=2)

    assert bp.sweep(check, [MODEL] * 2, seed=0, workers=2)["verdict"].tolist() == ["inconclusive"] * 2


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_midway_gives_the_same_ranks(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        remote = sbc(logged(tmp_path, stop_at=140), simulations=300, client=cluster.scheduler_address)
        with distributed.Client(cluster, set_as_default=False) as client:
            table = bp.sweep(lambda n: {"square": n * n}, range(5), client=client)
    assert (tmp_path / "stopped").exists()
    assert len(set(calls(tmp_path))) >= 2
    np.testing.assert_array_equal(remote.ranks, sbc(logged(tmp_path), simulations=300, workers=1).ranks)
    assert table["square"].tolist() == [0, 1, 4, 9, 16]


KILLED = """
import os, pathlib, signal, bayes_ppl as bp
def posterior(model):
    with open("calls", "a") as file:
        print(os.getpid(), file=file)
    if len(pathlib.Path("calls").read_text().split()) == 110:
        os.kill(os.getpid(), signal.SIGKILL)
    return model.solve()
result = bp.sbc(bp.BetaBinomial.example(), posterior, simulations=200, workers=1, checkpoint="run")
print(result.seed, *result.ranks.ravel())
"""


def test_a_killed_run_resumes_with_its_seed_and_repeats_no_finished_block(tmp_path):
    runs = [
        subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, capture_output=True) for _ in range(2)
    ]
    assert [run.returncode for run in runs] == [-signal.SIGKILL, 0]
    assert len(calls(tmp_path)) == 110 + REPEATED + 100
    seed, *ranks = map(int, runs[1].stdout.split())
    assert ranks == sbc(lambda model: model.solve(), seed=seed).ranks.ravel().tolist()


def test_a_checkpoint_can_be_extended_and_shortened(tmp_path):
    engine = logged(tmp_path)
    results = [sbc(engine, simulations=n, checkpoint=tmp_path / "run", workers=1) for n in (60, 130, 40)]
    assert len(calls(tmp_path)) == 130 + 2 * REPEATED
    for result in results:
        np.testing.assert_array_equal(result.ranks, results[1].ranks[: result.simulations])


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    options = {"simulations": 5, "checkpoint": tmp_path / "run"}
    sbc(**options)
    for change, message in [
        ({"seed": 1}, "holds seed 0"),
        ({"draws": 49}, "another"),
        ({"engine": "pymc"}, "another"),
    ]:
        with pytest.raises(bp.InputError, match=message):
            sbc(**options, **change)
    with pytest.raises(bp.InputError, match="another model"):
        bp.sbc(MODEL.replace(alpha=9), "exact", seed=0, **options)


def test_a_file_that_is_no_checkpoint_is_left_untouched(tmp_path):
    (tmp_path / "notes").write_text("months of work")
    with closing(sqlite3.connect(tmp_path / "database")) as connection:
        connection.execute("CREATE TABLE mine (x)")
    for name in ("notes", "database"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(bp.InputError, match="a new file or an earlier checkpoint"):
            sbc(checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_changed_function_is_refused_and_its_checkpoint_left_untouched(tmp_path):
    prior = {"alpha": 2}

    def posterior(model):
        return model.replace(**prior).solve()

    sbc(posterior, simulations=30, checkpoint=tmp_path / "run")
    before, prior["alpha"] = (tmp_path / "run").read_bytes(), 2.01
    with pytest.raises(bp.InputError, match="came out differently"):
        sbc(posterior, simulations=60, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == before


@pytest.mark.parametrize(
    "case",
    [
        lambda x: [x],
        lambda x: {(1, 2): np.array([x])},
        lambda x: pd.DataFrame({"a": ["text"], "b": [x]}),
        lambda x: pd.Series([1], index=[x]),
        lambda x: stats.norm(x),
        lambda x: bp.GaussianMean(x=[0, x], noise_sd=1),
    ],
)
def test_a_change_in_any_one_case_is_refused(case, tmp_path):
    def run(values):
        return bp.sweep(lambda _: {"done": 1}, map(case, values), checkpoint=tmp_path / "run")

    assert run(range(1, 11)).records() == run(range(1, 11)).records()
    with pytest.raises(bp.InputError, match="another set of cases"):
        run([1, 99, *range(3, 11)])


def test_failures_are_tried_again(tmp_path):
    known = {"a": 1}
    options = {
        "check": lambda key: {"value": known[key]},
        "cases": ["a", "b"],
        "checkpoint": tmp_path / "run",
    }
    assert bp.sweep(**options)["value"].tolist()[0] == 1
    known["b"] = 2
    assert bp.sweep(**options)["value"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: raw[: len(raw) // 2], "is damaged"),
        (lambda raw: raw[:8192] + bytes(len(raw) - 8192), "is damaged"),
        (lambda raw: raw.replace(b"[1", b"[2"), "is damaged"),
        (lambda raw: raw[:60] + bytes(4) + raw[64:], "another version of bayes_ppl"),
    ],
)
def test_a_damaged_or_older_checkpoint_is_named_and_left_untouched(spoil, message, tmp_path):
    path = tmp_path / "run"
    sbc(checkpoint=path)
    path.write_bytes(spoilt := spoil(path.read_bytes()))
    with pytest.raises(bp.InputError, match=message):
        sbc(checkpoint=path)
    assert path.read_bytes() == spoilt


def test_a_checkpoint_that_cannot_grow_is_a_fault_of_the_machine_and_resumes_later(tmp_path, monkeypatch):
    def small(*arguments, connect=sqlite3.connect):
        connection = connect(*arguments)
        connection.execute("PRAGMA max_page_count = 5")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", small)
        with pytest.raises(OSError, match=r"checkpoint .* disk is full"):
            sbc(checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(sbc(checkpoint=tmp_path / "run").ranks, sbc().ranks)


@pytest.mark.slow
def test_memory_grows_only_by_the_ranks():
    def peak(simulations):
        tracemalloc.start()
        bp.sbc(bp.GaussianMean.example(), "exact", simulations=simulations, seed=0, workers=1, progress=False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)
    assert peak(2000) - peak(200) < 1800 * 50


def test_long_runs_show_progress_on_standard_error_and_short_ones_do_not(capsys, monkeypatch):
    sbc(simulations=30, progress=True, workers=1)
    monkeypatch.setattr("bayes_ppl.core.progress.QUIET_SECONDS", 0)
    sbc(simulations=60, progress=True, workers=1)
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.splitlines()[-1] == "Simulations: 60 of 60"


def test_a_sweep_keeps_order_seeds_and_failures_with_any_number_of_workers(tmp_path):
    def check(x, seed):
        return bp.ppc(bp.GaussianMean(x=x, noise_sd=1), engine="exact", draws=400, seed=seed)

    cases = {"usual": [0.1, 0.5, -0.9], "outlier": [0.1, 0.5, 30], "spoilt": [0.1, np.nan]}
    table = bp.sweep(check, cases, seed=0, workers=1, checkpoint=tmp_path / "run")
    assert table["fits"].tolist() == [True, False, None]
    assert table.row("spoilt")["error"].startswith("InputError: x must be finite")
    assert check(cases["usual"], table.row("usual")["seed"]).p_value == table.row("usual")["p_value"]
    assert bp.sweep(check, cases, seed=0, workers=2).records() == table.records()
    assert bp.sweep(check, cases, checkpoint=tmp_path / "run").records() == table.records()
    with pytest.raises(bp.InputError, match="dictionary of numbers and text"):
        bp.sweep(len, cases)


@pytest.mark.parametrize("key", ["case", "error", "seed"])
def test_a_sweep_refuses_a_key_that_it_would_overwrite_or_misread(key):
    with pytest.raises(bp.InputError, match=key):
        bp.sweep(lambda case, seed: {key: 0.1}, [1])
