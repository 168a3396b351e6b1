"""Large NumPy work on several threads. The results do not depend on how many there are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

MOST_THREADS = 4
#: A special function takes some milliseconds over this many numbers, which is worth a thread.
_SHARE = 50_000


@cache
def _threads() -> int:
    import joblib

    return min(joblib.cpu_count(), MOST_THREADS)


def run_all[T, R](work: Callable[[T], R], jobs: Sequence[T], threaded: bool = True) -> list[R]:
    """Do independent jobs, on several threads if there are enough. The first job's error comes first."""

    def run(share: Sequence[T]) -> list[R]:
        return [work(job) for job in share]

    threads = min(_threads(), len(jobs) // 2) if threaded and len(jobs) > 3 else 1
    if threads == 1:
        return run(jobs)
    cuts = [len(jobs) * i // threads for i in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        # The context carries np.errstate.
        shares = [pool.submit(copy_context().run, run, jobs[start:stop]) for start, stop in pairwise(cuts)]
        return [result for share in shares for result in share.result()]


def shared_out(function: np.ufunc, *arguments: Any) -> Any:
    """Return a costly ``function`` of ``arguments``, the last of which may be a large array."""
    if (jobs := getattr(arguments[-1], "size", 0) // _SHARE) < 4:
        return function(*arguments)
    parts = [np.array_split(x, min(jobs, len(x))) for x in np.broadcast_arrays(*arguments)]
    return np.concatenate(run_all(lambda part: function(*part), list(zip(*parts, strict=True))))
