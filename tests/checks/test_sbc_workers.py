import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

import bayes_ppl as bp
from bayes_ppl.parallel.fingerprint import fingerprint

MODEL = bp.BetaBinomial.example()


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


def test_long_work_moves_to_other_processes_by_default(tmp_path, monkeypatch):
    if os.cpu_count() < 2:
        pytest.skip("there is one core")
    monkeypatch.setattr("bayes_ppl.parallel.executor._WORTH_SPREADING", -np.inf)
    note = logged(tmp_path)
    result = sbc(lambda model: time.sleep(0.005) or note(model))
    assert set(calls(tmp_path)) > {str(os.getpid())}
    assert len(calls(tmp_path)) == 200
    np.testing.assert_array_equal(result.ranks, sbc(note, workers=1).ranks)


def test_work_that_cannot_be_sent_stays_in_this_process(monkeypatch):
    monkeypatch.setattr("bayes_ppl.parallel.executor._WORTH_SPREADING", -np.inf)
    lock = threading.Lock()

    def posterior(model):
        with lock:
            time.sleep(0.01)
            return model.solve()

    assert not sbc(posterior, simulations=80).failed.any()


def test_calibration_within_a_sweep_runs_on_the_sweeps_workers():
    def check(model, seed):
        return bp.sbc(model, "exact", simulations=30, seed=seed, workers=2)

    assert bp.sweep(check, [MODEL] * 2, seed=0, workers=2)["verdict"].tolist() == ["inconclusive"] * 2


def test_a_dask_cluster_that_loses_a_worker_midway_gives_the_same_ranks(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        spread = sbc(logged(tmp_path, stop_at=140), simulations=300, client=cluster.scheduler_address)
        with distributed.Client(cluster, set_as_default=False) as client:
            table = bp.sweep(lambda n: {"square": n * n}, range(5), client=client)
    assert (tmp_path / "stopped").exists()
    assert len(set(calls(tmp_path))) >= 2
    np.testing.assert_array_equal(spread.ranks, sbc(logged(tmp_path), simulations=300, workers=1).ranks)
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
    assert len(calls(tmp_path)) == 110 + 100
    seed, *ranks = map(int, runs[1].stdout.split())
    assert ranks == sbc(lambda model: model.solve(), seed=seed).ranks.ravel().tolist()


def test_a_checkpoint_can_be_extended_and_shortened(tmp_path):
    engine = logged(tmp_path)
    results = [sbc(engine, simulations=n, checkpoint=tmp_path / "run", workers=1) for n in (60, 130, 40)]
    assert len(calls(tmp_path)) == 130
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


def test_a_fingerprint_follows_code_and_the_values_that_it_uses():
    def define(source):
        exec(source, space := {"__name__": "script"})
        return fingerprint(space["f"])

    source = (
        "import numpy as np\nS = {'sd': 1.0}\ndef g(): return S['sd']\ndef f(m, k=2): return np.exp(g() + 3)"
    )
    edits = [("1.0", "1.5"), ("k=2", "k=3"), ("+ 3", "- 3"), ("exp", "log"), ("return S", "return -S")]
    assert define(source) == define(f"# A comment.\n{source}")
    assert len({define(source), *(define(source.replace(*edit)) for edit in edits)}) == 1 + len(edits)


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
