"""Numbered pieces of work, on this process, on local cores through joblib, or on a Dask cluster."""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

import cloudpickle

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.progress import progress
from bayes_ppl.parallel.checkpoint import Checkpoint

#: A piece of work is its number and its argument, and gives a value that JSON can hold.
type Piece = tuple[int, Any]
type Work = Callable[[int, Any], Any]

#: Left to choose, work stays in this process unless it would take this much longer than starting another.
_WORTH_SPREADING = 3.0
_THREAD_NAME = "bayes-ppl worker"


def check_workers(workers: int | None, client: Any) -> int | None:
    """Return ``workers`` checked, and refuse a ``client`` that is neither a Dask client nor an address."""
    if client is not None and not isinstance(client, str) and not hasattr(client, "submit"):
        raise InputError(f"client must be a Dask client or a scheduler's address; got client={client!r:.60}.")
    if client is not None and workers is not None:
        raise InputError(f"workers must be left out when a client is given; got workers={workers!r}.")
    return None if workers is None else inputs.count("workers", workers, least=1)


def spread(
    work: Work,
    arguments: Sequence[Any],
    *,
    label: str,
    block: int,
    workers: int | None,
    client: Any,
    checkpoint: Checkpoint | None,
    show: bool,
) -> Iterator[Piece]:
    """Yield the number of each argument with ``work(number, argument)``, in any order.

    What ``checkpoint`` holds is not done again, and each ``block`` of results is added to it on arrival.
    """
    waiting = bytearray([1]) * len(arguments)
    for number, value in checkpoint.finished(len(arguments)) if checkpoint else ():
        waiting[number] = 0
        yield number, value
    left = sum(waiting)

    def blocks() -> Iterator[list[Piece]]:
        for start in range(0, len(arguments), block):
            numbers = range(start, min(start + block, len(arguments)))
            if pieces := [(number, arguments[number]) for number in numbers if waiting[number]]:
                yield pieces

    if not left:
        return
    finished = (
        _on_dask(work, blocks(), client) if client is not None else _locally(work, blocks(), left, workers)
    )
    with (
        contextlib.closing(finished),  # type: ignore[type-var]
        progress(label, len(arguments), show=show, done=len(arguments) - left) as advance,
    ):
        for results in finished:
            if checkpoint:
                checkpoint.add(results)
            advance(len(results))
            yield from results


def can_travel(work: object) -> bool:
    """Say whether ``work`` can be sent to another process; one that holds a lock, for instance, cannot."""
    try:
        cloudpickle.dumps(work)
    except (TypeError, pickle.PicklingError):
        return False
    return True


def _do(work: Work, pieces: list[Piece]) -> list[Piece]:
    return [(number, work(number, argument)) for number, argument in pieces]


def _locally(
    work: Work, blocks: Iterator[list[Piece]], left: int, workers: int | None
) -> Iterator[list[Piece]]:
    if threading.current_thread().name.startswith(_THREAD_NAME):
        # Work within work: the outer run has the cores already.
        workers = 1
    if workers is None or workers == 1:
        # The first block pays for imports and compilation, as each new worker would. The rest set the pace.
        start, setup, timed = time.monotonic(), None, 0
        for pieces in blocks:
            yield _do(work, pieces)
            left, spent = left - len(pieces), time.monotonic() - start
            if setup is None:
                setup = spent
                continue
            timed += len(pieces)
            remaining = (spent - setup) / timed * left
            if workers is None and spent - setup > 0.2 and remaining > _WORTH_SPREADING + setup:
                if can_travel(work):
                    break
                workers = 1
        else:
            return

    import joblib

    packed = cloudpickle.dumps(work)
    pool = joblib.Parallel(
        n_jobs=workers or -1, backend="loky", return_as="generator_unordered", batch_size=1
    )
    yield from pool(joblib.delayed(_on_worker)(packed, cloudpickle.dumps(pieces)) for pieces in blocks)


def _on_dask(work: Work, blocks: Iterator[list[Piece]], client: Any) -> Iterator[list[Piece]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("client needs Dask; install the extra, bayes-ppl[dask].") from error

    with contextlib.ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = stack.enter_context(distributed.Client(client, set_as_default=False, timeout=10))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"client must be the address of a running Dask scheduler; got client={client!r}: {error}"
                ) from error
        # As a task, unlike scattered data, the work can be made again if the worker that holds it is lost.
        packed = client.submit(bytes, cloudpickle.dumps(work), pure=False)
        running = distributed.as_completed(loop=client.loop)
        stack.callback(client.cancel, packed)

        def submit(count: int) -> None:
            for _, pieces in zip(range(count), blocks, strict=False):
                running.add(client.submit(_on_worker, packed, cloudpickle.dumps(pieces), pure=False))

        submit(max(256, 4 * sum(client.nthreads().values())))
        for future in running:
            yield future.result()
            future.release()
            submit(1)


def _on_worker(packed: bytes, pieces: bytes) -> list[Piece]:
    return _thread(os.getpid()).submit(lambda: _do(_unpack(packed), cloudpickle.loads(pieces))).result()


@cache
def _thread(process: int) -> ThreadPoolExecutor:
    """Return the one thread that works in this process: compiled models are kept for each thread."""
    return ThreadPoolExecutor(1, _THREAD_NAME)


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> Work:
    return cloudpickle.loads(packed)
