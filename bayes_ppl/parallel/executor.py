"""Numbered pieces of work: in this process, on local cores through joblib, or on an executor or a cluster."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent import futures
from functools import cache, lru_cache
from typing import Any

import cloudpickle

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.progress import progress
from bayes_ppl.parallel.checkpoint import Checkpoint, Outcome

#: A number, with the argument or the outcome of that piece of work.
type Piece = tuple[int, Any]
type Work = Callable[[int, Any], Outcome]
#: Does blocks of pieces, and yields their outcomes in any order.
type Runner = Callable[[Iterable[list[Piece]]], Generator[list[Piece]]]

#: How many of a checkpoint's pieces are done again, from its first to its last, before it is trusted.
_REPEATED = 4
#: The most blocks that wait on an executor at once: enough for a large cluster, and little memory.
_IN_FLIGHT = 1024
_THREAD_NAME = "bayes-ppl worker"
_STARTING = threading.Lock()


def check_workers(workers: int | None, client: Any) -> int | None:
    """Return ``workers`` checked, and refuse a ``client`` that work cannot be submitted to."""
    if not (client is None or isinstance(client, str | futures.Executor) or hasattr(client, "get_executor")):
        raise InputError(
            "client must be a Dask client, a scheduler's address or a concurrent.futures executor; "
            f"got client={client!r:.60}."
        )
    if client is not None and workers is not None:
        raise InputError(f"workers must be left out when a client is given; got workers={workers!r}.")
    return None if workers is None else inputs.count("workers", workers, least=1)


def distribute(
    work: Work,
    arguments: Sequence[Any],
    *,
    label: str,
    block: int,
    workers: int | None,
    all_cores_from: int,
    client: Any,
    checkpoint: Checkpoint | None,
    show: bool,
) -> Iterator[Piece]:
    """Yield the number of each argument with ``work(number, argument)``, in any order.

    What ``checkpoint`` holds is not done again, and each ``block`` of outcomes is added to it on arrival.
    Without ``workers`` or ``client``, all cores are used if at least ``all_cores_from`` pieces are left.
    """
    total = len(arguments)
    waiting = bytearray([1]) * total
    stored = [number for number, _ in checkpoint.finished(total)] if checkpoint else []
    if workers is None and client is None:
        many = total - len(stored) >= all_cores_from
        workers = -1 if many and _can_travel((work, arguments)) else 1
    if threading.current_thread().name.startswith(_THREAD_NAME):
        # Work within work: the outer run has the cores already.
        workers, client = 1, None

    def blocks() -> Iterator[list[Piece]]:
        for start in range(0, total, block):
            if pieces := [(n, arguments[n]) for n in range(start, min(start + block, total)) if waiting[n]]:
                yield pieces

    with _runner(work, workers, client) as run:
        if checkpoint and stored:
            chosen = {stored[i * (len(stored) - 1) // (_REPEATED - 1)] for i in range(_REPEATED)}
            checkpoint.confirm(dict(itertools.chain(*run([[(n, arguments[n])] for n in sorted(chosen)]))))
            for number, outcome in checkpoint.finished(total):
                waiting[number] = 0
                yield number, outcome
        with (
            contextlib.closing(run(blocks())) as finished,
            progress(label, total, show=show, done=total - sum(waiting)) as advance,
        ):
            for outcomes in finished:
                if checkpoint:
                    checkpoint.add(outcomes)
                advance(len(outcomes))
                yield from outcomes


def _can_travel(work: object) -> bool:
    """Say whether ``work`` can be sent to another process; one that holds a lock, for instance, cannot."""
    try:
        cloudpickle.dumps(work)
    except (TypeError, pickle.PicklingError):
        return False
    return True


@contextlib.contextmanager
def _runner(work: Work, workers: int | None, client: Any) -> Iterator[Runner]:
    if workers == 1:
        yield lambda blocks: (_do(work, pieces) for pieces in blocks)
        return
    if not _can_travel(work):
        raise InputError("the model and functions must be picklable for other workers; use workers=1.")
    packed = cloudpickle.dumps(work)
    if client is None:
        import joblib

        pool = joblib.Parallel(workers, backend="loky", return_as="generator_unordered", batch_size=1)
        yield lambda blocks: pool(joblib.delayed(_on_worker)(packed, cloudpickle.dumps(b)) for b in blocks)
    elif isinstance(client, futures.Executor):
        yield lambda blocks: _on_executor(client, packed, blocks)
    else:
        with _connect(client) if isinstance(client, str) else contextlib.nullcontext(client) as dask:
            # As a task, unlike scattered data, the work can be made again if the worker that has it is lost.
            task = dask.submit(bytes, packed, pure=False)
            yield lambda blocks: _on_executor(dask.get_executor(pure=False), task, blocks)


def _connect(address: str) -> Any:
    try:
        import distributed

        return distributed.Client(address, set_as_default=False, timeout=10)
    except ImportError as error:
        raise InputError("client needs Dask; install the extra, bayes-ppl[dask].") from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"client must be the address of a running Dask scheduler; got client={address!r}: {error}"
        ) from error


def _on_executor(
    executor: futures.Executor, packed: Any, blocks: Iterable[list[Piece]]
) -> Generator[list[Piece]]:
    submitted = (executor.submit(_on_worker, packed, cloudpickle.dumps(pieces)) for pieces in blocks)
    running: set[futures.Future[list[Piece]]] = set()
    try:
        while running := running | set(itertools.islice(submitted, _IN_FLIGHT - len(running))):
            done, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        for future in running:
            future.cancel()


def _do(work: Work, pieces: list[Piece]) -> list[Piece]:
    return [(number, work(number, argument)) for number, argument in pieces]


def _on_worker(packed: bytes, pieces: bytes) -> list[Piece]:
    with _STARTING:
        thread = _thread(os.getpid())
    return thread.submit(lambda: _do(_unpack(packed), cloudpickle.loads(pieces))).result()


@cache
def _thread(process: int) -> futures.ThreadPoolExecutor:
    """Return the one thread that works in this process: a compiled model cannot be shared among threads."""
    return futures.ThreadPoolExecutor(1, _THREAD_NAME)


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> Work:
    return cloudpickle.loads(packed)
