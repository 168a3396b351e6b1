"""Run a stopping rule over a table: of batches, or of one row for each user."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import ROW, Alignment, arranged, only_counts, read
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.labels import column, encode
from bayes_ppl.core.progress import progress
from bayes_ppl.decisions.stopping.error_rates import MOST_LOOKS
from bayes_ppl.decisions.stopping.rules import MOST_ARMS, Rule
from bayes_ppl.decisions.stopping.stream import SequentialTest
from bayes_ppl.models.ab import rows
from bayes_ppl.models.ab.ab_test import ABTest
from bayes_ppl.models.ab.strata import mispaired, turns

#: Raw rows without batches are looked at this often, or after this share more of them if that is longer.
_LEAST_STEP, _GROWTH = 20, 0.02
#: Rows of one arm in one batch are taken to differ below this p-value, over the whole table.
_ROWS_DIFFER = 0.01


def sequential(
    *,
    successes: Any,
    trials: Any = None,
    arms: Any = None,
    batches: Any = None,
    strata: Any = None,
    running_totals: bool | None = None,
    rule: Rule | str = "e-value",
    **settings: Any,
) -> SequentialTest:
    """Apply a stopping rule after each batch of a table, and return the test, which can take more.

    Parameters
    ----------
    successes, trials, arms : array_like
        Columns with a row for each arm and batch; or tables with a row for each batch and a column for each
        arm; or, without ``trials``, a 0/1 outcome and a label for each user, in order of arrival.
    batches : array_like, optional
        The batch of each row. Numbers and dates are sorted, and text keeps its order of appearance.
    strata : array_like, optional
        The segment of each row of the columns. Arms are then compared within each batch and segment.
    running_totals : bool, optional
        Whether the counts are cumulative; it must be given if they only ever rise.
    rule, **settings
        Those of ``SequentialTest``.

    Returns
    -------
    SequentialTest

    Examples
    --------
    >>> test = sequential(successes=[[20, 34]] * 5, trials=[[200, 200]] * 5)
    >>> test.winner, test.stopped_at
    ('B', 3)
    """
    if not len(column("successes", successes) if trials is None else np.atleast_1d(successes)):
        raise InputError("successes must have at least 1 row; got 0.")
    notes: list[str] = []
    layers: tuple[str, ...] = ()
    guessed = False
    if trials is not None and inputs.matrix("successes", read("successes", successes)[0]).shape[1] > 1:
        if strata is not None:
            raise InputError("strata need columns with a row for each arm, batch and stratum; got tables.")
        k, n, names = _tables(successes, trials, arms)
        labels = inputs.labels("batches", batches, len(k), lambda i: str(i + 1))
    else:
        if arms is None:
            raise InputError("arms must give the label of each row; got arms=None.")
        if settings.get("split") is not None:
            settings["split"] = rows.by_arm("split", settings["split"], arms)
        successes, trials, arms, batches, strata = _in_one_order(
            successes=successes, trials=trials, arms=arms, batches=batches, strata=strata
        ).values()
        codes, names = encode("arms", arms, sort=trials is None, most=MOST_ARMS)
        inputs.same_length(successes=column("successes", successes), arms=codes)
        cells = codes
        if strata is not None:
            within, layers = rows.encode_strata(strata, len(codes))
            rows.limit_cells(len(names), len(layers))
            cells = within * np.intp(len(names)) + codes
        if batches is not None:
            looks, labels = _looks_by_label(batches)
            inputs.same_length(batches=looks, arms=codes)
        elif trials is None:
            looks, labels = _looks_by_schedule(codes, len(names), notes)
        else:
            looks, labels = _looks_by_turn(cells)
            guessed = not (layers or settings.get("trust_model"))
        shape = {"looks": len(labels), "arms and strata": len(names) * (len(layers) or 1)}
        inputs.within_limit(shape, most=MOST_LOOKS * MOST_ARMS, advice="Use larger batches.")
        k, n = _totals(successes, trials, looks, cells, tuple(shape.values()))
        if trials is not None and not settings.get("trust_model"):
            blocks = looks * np.intp(len(layers) or 1) + cells // len(names)
            _refuse_hidden_strata(successes, trials, codes, blocks, settings.get("lower_is_better", False))
    if len(k) > MOST_LOOKS:
        raise InputError(f"a test may have at most {MOST_LOOKS:,} looks; got {len(k):,}. Use larger batches.")
    if running_totals is None and trials is not None and _only_rise(k, n):
        raise InputError(
            "running_totals must be given, as true or false, when the counts only ever rise; got none. "
            "Running totals taken for new counts would count each user many times."
        )
    if running_totals is not None and inputs.flag("running_totals", running_totals):
        k, n = _differences(k, n, labels)
    test = SequentialTest(names, rule, **settings)
    if guessed and n.all():
        rate, sign = k.sum() / n.sum(), -1 if settings.get("lower_is_better") else 1
        if mispaired(sign * k.T, n.T, rate * (1 - rate)):
            raise InputError(
                "batches must be given, as the rows seem not to pair up in their order, and another pairing "
                "could reverse the answer (Simpson's paradox); got batches=None."
            )
    test.notes += notes
    with progress("Looks", len(k)) as advance:
        for label, hits, tries in zip(labels, k, n, strict=True):
            if layers:
                hits, tries = hits.reshape(len(layers), -1), tries.reshape(len(layers), -1)
                seen = np.flatnonzero(tries.any(axis=1))
                test.update(hits[seen], tries[seen], strata=[layers[i] for i in seen], batch=label)
            else:
                test.update(hits, tries, batch=label)
            advance(1)
    return test


def _in_one_order(**columns: Any) -> dict[str, Any]:
    """Return the columns, with those that carry labels matched by them."""
    given = [name for name, value in columns.items() if value is not None]
    Alignment(columns, dict.fromkeys(given, (ROW,)), given).match(ROW)
    return columns


def _tables(successes: Any, trials: Any, arms: Any) -> tuple[Array, Array, tuple[str, ...]]:
    """Return (looks, arms) successes and trials, matched by any labels, and the arms."""
    batches, own = read("successes", successes)[1] or (None, None)
    width = np.shape(successes)[1]
    if arms is None:
        arms = rows.default_arms(width) if own is None or only_counts(own) else own
    names = inputs.labels("arms", arms, width)
    k = inputs.matrix("successes", arranged("successes", successes, [names], "arms"))
    n = inputs.matrix("trials", arranged("trials", trials, [batches, names], "successes"))
    if k.shape != n.shape:
        raise InputError(f"successes and trials must have one shape; got {k.shape} and {n.shape}.")
    return k, n, names


def _looks_by_label(batches: Any) -> tuple[Array, tuple[str, ...]]:
    batches = column("batches", batches)
    looks, labels = encode("batches", batches, sort=False, most=MOST_LOOKS)
    first = np.flatnonzero(np.diff(np.maximum.accumulate(looks), prepend=-1)).tolist()
    values = [getattr(batches, "iloc", batches)[row] for row in first]
    if any(isinstance(value, str) for value in values):
        return looks, labels
    order = sorted(range(len(values)), key=values.__getitem__)
    return np.argsort(order).astype(looks.dtype)[looks], tuple(labels[i] for i in order)


def _looks_by_turn(cells: Array) -> tuple[Array, tuple[str, ...]]:
    """Take the first row of each arm, in each stratum, as the first batch, and so on."""
    _, cells, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    if (looks := turns(cells)) is None:
        raise InputError(
            f"batches must be given unless every arm has as many rows; got {sizes.max():,} of one and "
            f"{sizes.min():,} of another."
        )
    return looks, tuple(map(str, range(1, sizes[0] + 1)))


def _looks_by_schedule(codes: Array, arms: int, notes: list[str]) -> tuple[Array, tuple[str, ...]]:
    """Look at rows that do not depend on the table's length, so that a longer table repeats these looks."""
    if len(codes) < _LEAST_STEP:
        raise InputError(f"successes must have {_LEAST_STEP} rows before a first look; got {len(codes)}.")
    if np.count_nonzero(codes[1:] != codes[:-1]) == arms - 1 > 0:
        raise InputError("the rows must be in order of arrival, or batches given; got rows grouped by arm.")
    ends = [0]
    while (end := ends[-1] + max(_LEAST_STEP, int(_GROWTH * ends[-1]))) <= len(codes):
        ends.append(end)
    if waiting := len(codes) - ends[-1]:
        notes.append(f"The last {waiting:,} rows wait for the next look, at row {end:,}.")
    looks = np.repeat(np.arange(len(ends), dtype=np.uint16), np.diff([*ends, len(codes)]))
    return looks, tuple(f"row {end}" for end in ends[1:])


def _totals(successes: Any, trials: Any, looks: Array, codes: Array, shape: tuple[int, ...]) -> Array:
    """Return the (looks, cells) successes and trials. Rows of one look past the last are left out."""
    totals = np.zeros((2, (shape[0] + 1) * shape[1]))
    if trials is None:
        for start, hit in rows.binary("successes", column("successes", successes)):
            block = slice(start, start + len(hit))
            cells = looks[block] * np.intp(shape[1]) + codes[block]
            totals += [np.bincount(each, minlength=totals.shape[1]) for each in (cells[hit], cells)]
    else:
        k, n = inputs.counts("successes", successes), inputs.counts("trials", trials)
        inputs.same_length(successes=k, trials=n)
        inputs.successes_within_trials(k, n)
        totals += [np.bincount(looks * np.intp(shape[1]) + codes, each, totals.shape[1]) for each in (k, n)]
    return totals.reshape(2, shape[0] + 1, shape[1])[:, :-1]


def _refuse_hidden_strata(successes: Any, trials: Any, arms: Array, blocks: Array, lower: bool) -> None:
    """Refuse rows that repeat an arm within a batch and stratum, if their sums could mislead."""
    k, n = inputs.counts("successes", successes), inputs.counts("trials", trials)
    k, n, arms, blocks = (each[n > 0] for each in (k, n, arms, blocks))
    distinct, cells = np.unique(blocks * MOST_ARMS + arms, return_inverse=True)
    rates = (np.bincount(cells, k) / np.bincount(cells, n))[cells]
    if not (mixed := (rates > 0) & (rates < 1)).any():
        return
    pearson = np.sum(np.square(k - n * rates)[mixed] / (n * rates * (1 - rates))[mixed])
    if len(n) == len(distinct) or special.chdtrc(len(n) - len(distinct), pearson) >= _ROWS_DIFFER:
        return
    order = np.argsort(blocks, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
        given: Any = {"successes": k[own], "trials": n[own], "arms": arms[own], "lower_is_better": lower}
        if np.ptp(arms[own]) and not ABTest(**given).pools_rows:
            raise InputError(
                "strata must give the segment of each row, as the rows of an arm differ within a batch and "
                "their sums could reverse the answer (Simpson's paradox); got rows that no strata tell "
                "apart. trust_model sums them."
            )


def _only_rise(successes: Array, trials: Array) -> bool:
    """Return whether counts look like running totals: they never fall, and the trials grow."""
    steps, gains = np.diff(trials, axis=0), np.diff(successes, axis=0)
    # Two batches often rise by chance, so there the growth must be plain.
    growth = 1.5 if len(trials) == 2 else 1
    return bool(np.all((gains >= 0) & (gains <= steps)) and np.all(trials[-1] > growth * trials[0]))


def _differences(successes: Array, trials: Array, labels: tuple[str, ...]) -> tuple[Array, Array]:
    gains, steps = (np.diff(counts, axis=0, prepend=0) for counts in (successes, trials))
    if (fallen := ((gains < 0) | (gains > steps)).any(axis=1)).any():
        raise InputError(
            "running totals of successes and of failures must never fall, and every arm needs a row in "
            f"every batch; got a fall at batch {labels[int(fallen.argmax())]!r}."
        )
    return gains, steps
