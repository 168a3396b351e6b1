"""Change points by brute force, and the solvers' errors against that."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import mpmath as mp
import numpy as np
from scipy import linalg, special, stats

import bayes_ppl as bp
from bayes_ppl.models.change_point.rivals.priors import STEEPNESS


def _counts(model: Any, pairs: list[Any]) -> Any:
    """Return the log evidence of a segment of counts, each paired with its exposure or trials."""
    total, size = mp.fsum(y for y, _ in pairs), mp.fsum(n for _, n in pairs)
    if model.outcome == "successes":
        a, b = mp.mpf(model.alpha), mp.mpf(model.beta)
        kernel = mp.log(mp.beta(a + total, b + size - total) / mp.beta(a, b))
        return kernel + mp.fsum(mp.log(mp.binomial(n, y)) for y, n in pairs)
    a, b = mp.mpf(model.prior_shape), mp.mpf(model.prior_rate)
    kernel = a * mp.log(b) - (a + total) * mp.log(b + size) + mp.loggamma(a + total) - mp.loggamma(a)
    return kernel + mp.fsum(y * mp.log(n) - mp.loggamma(y + 1) for y, n in pairs)


def _segment(model: Any, *parts: list[Any]) -> Any:
    """Return the log evidence of segments that share one variance, each with its own level."""
    n = sum(map(len, parts))
    if model.of_counts:
        return _counts(model, parts[0])
    known = getattr(model, "noise_sd", None)
    variance = mp.mpf(known) ** 2 if known else mp.mpf(model.prior_scale) / model.prior_shape
    count = mp.mpf(getattr(model, "prior_count", None) or variance / mp.mpf(model.prior_sd) ** 2)
    gaps = [[x - model.prior_mean for x in part] for part in parts]
    misfit = mp.fsum(mp.fdot(gap, gap) - mp.fsum(gap) ** 2 / (count + len(gap)) for gap in gaps)
    shared = -mp.fsum(mp.log(1 + len(gap) / count) for gap in gaps) / 2 - n * mp.log(2 * mp.pi) / 2
    if known:
        return shared - n * mp.log(variance) / 2 - misfit / variance / 2
    a, b = mp.mpf(model.prior_shape), mp.mpf(model.prior_scale)
    after = a + mp.mpf(n) / 2
    return shared + a * mp.log(b) - after * mp.log(b + misfit / 2) + mp.loggamma(after) - mp.loggamma(a)


@mp.workdps(80)
def brute_force(model: Any) -> tuple[dict[tuple[int, ...], float], float]:
    """Return the probability of every allowed set of changes, and the log evidence."""
    values, size = model.observed.tolist(), model.observed.size
    points = list(map(mp.mpf, values))
    if model.of_counts:
        given = getattr(model, model.sized_by)
        points = list(
            zip(points, map(mp.mpf, np.broadcast_to(1.0 if given is None else given, size)), strict=True)
        )
    part = {
        (low, high): [points[i] for i in range(low, high) if values[i] == values[i]]
        for low, high in itertools.combinations(range(size + 1), 2)
    }
    logs: dict[tuple[int, ...], Any] = {}
    if hasattr(model, "hazard"):
        hazard, each = mp.mpf(model.hazard), {ends: _segment(model, points) for ends, points in part.items()}
        for count in range(size):
            prior = count * mp.log(hazard) + (size - 1 - count) * mp.log(1 - hazard)
            for cuts in itertools.combinations(range(1, size), count):
                logs[cuts] = prior + mp.fsum(each[ends] for ends in itertools.pairwise((0, *cuts, size)))
    else:
        for k in range(1, size):
            sides = part[0, k], part[k, size]
            groups = [sides] if isinstance(model, bp.ChangePoint) else [[side] for side in sides]
            logs[k,] = mp.fsum(_segment(model, *group) for group in groups) - mp.log(size - 1)
    top = max(logs.values())
    total = top + mp.log(mp.fsum(mp.exp(value - top) for value in logs.values()))
    return {cuts: float(mp.exp(value - total)) for cuts, value in logs.items()}, float(total)


def errors(model: Any) -> tuple[float, float]:
    """Return the textbook model's largest error in a change probability, and its log evidence's, relative."""
    posterior, (chances, log_evidence) = model.replace(rivals=False).solve(), brute_force(model)
    expected = np.zeros(model.observed.size - 1)
    for cuts, chance in chances.items():
        expected[np.array(cuts, dtype=int) - 1] += chance
    worst = float(np.abs(posterior.change_probability - expected).max())
    return worst, abs(posterior.log_evidence - log_evidence) / max(1, abs(log_evidence))


def hard_case(name: str, rng: np.random.Generator) -> Any:
    """Return a short series of extreme location, scale, shift and prior, with some values missing."""
    size = int(rng.integers(2, 8 if "many" in name else 25))
    late = np.arange(size) >= rng.integers(1, size)
    gaps = np.where(rng.random(size) < 0.1, np.nan, 0)
    scale, width, shape = 10 ** rng.uniform([-9, -3, -3], [9, 9, 9 if rng.random() < 0.3 else 1])
    shift = rng.choice([0, 2, 10 ** rng.uniform(0, 6)])
    extra = {"hazard": 10 ** rng.uniform(-6, -0.1)} if "many" in name else {}
    model: Any = bp.models.find(name)
    if "binomial" in name:
        trials, rate = (
            rng.integers(1, 2 + int(10 ** rng.uniform(0, 10)), size),
            special.expit(rng.normal(0, 6)),
        )
        chances = special.expit(
            special.logit(rate) + late * shift / np.sqrt(1 + trials.mean() * rate * (1 - rate))
        )
        prior = (
            {"alpha": shape * rate, "beta": shape * (1 - rate)} if shape > 1 else {"alpha": shape, "beta": 1}
        )
        return model(successes=rng.binomial(trials, chances) + gaps, trials=trials, **prior, **extra)
    if "poisson" in name:
        rate = 10 ** rng.uniform(-2, 12)
        exposure = 10 ** rng.uniform(-3, 0, size) if rng.random() < 0.5 else None
        expected = (rate + late * shift * np.sqrt(rate)) * (1 if exposure is None else exposure)
        counts, extra = rng.poisson(expected) + gaps, extra | {"exposure": exposure}
        return model(
            counts=counts, prior_shape=shape, prior_rate=shape / rate * 10 ** rng.uniform(-1, 1), **extra
        )
    offset = rng.choice([0, min(1e9, 1e9 * scale)])
    x = offset + scale * (rng.normal(size=size) + late * shift) + gaps
    noise = {"prior_shape": shape, "prior_scale": shape * scale**2}
    if "variance" in name:
        return model(x=x, prior_mean=offset, prior_count=width**-2, **noise)
    noise = noise if rng.random() < 0.5 else {"noise_sd": scale}
    return model(x=x, prior_mean=offset, prior_sd=width * scale, **noise, **extra)


def _dense(account, first, stop, degree):
    """Return the covariance, over the variance, of some kept points that make one segment."""
    reading, noise = account.reading, account.noise
    rows, t = reading.positions[first:stop], reading.clock[first:stop] - reading.clock[first]
    waves = np.polynomial.legendre.legvander(2 * reading.clock[first:stop] - 1, 8)[:, 3:]
    terms = np.column_stack([t, t**2, (waves - waves[0]) * (0.75 / np.arange(3, 9)) ** 2])
    design = np.column_stack([np.ones(t.size), STEEPNESS * terms[:, :degree]])
    weights = np.ones(t.size) if reading.weights is None else reading.weights[first:stop]
    if noise.share == 1 and (weights == 1).all():
        return noise.correlation ** np.abs(rows[:, None] - rows) + design @ design.T / noise.count
    # Each point's noise as a sum of independent shocks, built forwards by the model's definition.
    level, loadings = np.zeros(t.size), []
    for i, shock in enumerate(np.eye(t.size)):
        r = noise.correlation ** (rows[i] - rows[i - 1]) if i else 0
        surprise = shock * np.sqrt((1 - noise.explained * r**2) / weights[i])
        loadings.append(r * level + surprise)
        level = r * level + (reading.gains(noise)[first + i] if i else noise.share) * surprise
    return np.array(loadings) @ np.transpose(loadings) + design @ design.T / noise.count


def _log_t(account, first, covariance):
    noise, x = account.noise, account.reading.values[first : first + len(covariance)]
    shape = covariance * noise.scale / noise.shape
    return stats.multivariate_t(np.full(len(x), account.reading.mean), shape, 2 * noise.shape).logpdf(x)


def dense_segment(account, first, stop, degree=None):
    """Return the log evidence of some kept points as one segment: of this degree, or else flat or sloped."""
    chances = {0: 1 - account.noise.sloped, 1: account.noise.sloped} if degree is None else {degree: 1}
    logs = [_log_t(account, first, _dense(account, first, stop, each)) for each in chances if stop > first]
    return special.logsumexp(logs, b=list(chances.values())) if logs else 0.0


def dense_evidence(account, hazard=None, shared=False):
    """Return the log evidence of an account's kept points, from whole covariances and every segmentation."""
    size, degree = account.reading.values.size, account.form.degree
    if not account.form.changes:
        return _log_t(account, 0, _dense(account, 0, size, degree))

    segment = functools.cache(functools.partial(dense_segment, account, degree=degree))

    def split(k):
        if not shared:
            return segment(0, k) + segment(k, size)
        return _log_t(
            account, 0, linalg.block_diag(_dense(account, 0, k, degree), _dense(account, k, size, degree))
        )

    if hazard is None:
        return special.logsumexp([split(k) for k in range(1, size)]) - np.log(size - 1)
    every = [cuts for count in range(1, size) for cuts in itertools.combinations(range(1, size), count)]
    priors = np.array([(hazard / (1 - hazard)) ** len(cuts) for cuts in every])
    logs = [sum(segment(*ends) for ends in itertools.pairwise((0, *cuts, size))) for cuts in every]
    return special.logsumexp(logs, b=priors / priors.sum())
