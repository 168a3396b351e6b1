"""The posterior of all that one reading's accounts hold, beside the same model in PyMC.

Segments are numbered in order. There is room for as many as there could be, and a variable that an account
does not use keeps its prior. ``change`` is a 0 or 1 for each gap, or the number of points before the one.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor, Joint, Values
from bayes_ppl.distributions.continuous import InverseGamma, Normal
from bayes_ppl.distributions.discrete import Binomial
from bayes_ppl.models.change_point.rivals.lines import Fit
from bayes_ppl.models.change_point.rivals.priors import HIGHEST, STEEPNESS, Noise, Reading, design
from bayes_ppl.models.change_point.rivals.weighing import ManyChangesWeighing, OneChangeWeighing

if TYPE_CHECKING:
    import pymc as pm

type AnyWeighing = OneChangeWeighing | ManyChangesWeighing

#: The coefficients, by degree. Only a series without a change bends, so only its one segment has bends.
_TERMS = ("level", "slope", *(f"bend_{power}" for power in range(2, HIGHEST + 1)))


class AccountsJoint(Joint):
    """``account`` and ``change`` by enumeration; then which segments slope, variances and coefficients."""

    def __init__(self, weighing: AnyWeighing, reading: Reading) -> None:
        chosen = [i for i, account in enumerate(weighing.accounts) if account.reading is reading]
        self.weighing, self.accounts = weighing, [weighing.accounts[i] for i in chosen]
        self.log_evidence = float(special.logsumexp(weighing.logs[chosen])) - reading.log_prior
        self.log_accounts = special.log_softmax(weighing.logs[chosen])
        self.many, self.size = isinstance(weighing, ManyChangesWeighing), reading.values.size
        self._lines = [account.lines() for account in self.accounts]
        self.log_changes, self._products = cache(self._log_changes), cache(self._products_of)
        # One factor after another asks about the same draws.
        self._fitted = lru_cache(1)(self._fitted_of)
        factors: dict[str, Factor] = {"sloped": self._sloped, "variance": self._variance}
        super().__init__(factors | {name: partial(self._coefficient, name) for name in reversed(_TERMS)})

    def parents(self, name: str) -> tuple[str, ...]:
        if name not in _TERMS:
            return super().parents(name)
        return ("account", "change", "sloped", "variance", *_TERMS[_TERMS.index(name) + 1 :])

    @property
    def names(self) -> tuple[str, ...]:
        return ("account", "change", *self.factors)

    def _log_changes(self, i: int) -> Array:
        """Return the log probability of each place; for many changes, of each start (column) given an end."""
        account, weighing = self.accounts[i], self.weighing
        if isinstance(weighing, OneChangeWeighing):
            flat = np.full(self.size - 1, -math.log(self.size - 1))
            return weighing.log_places(account) if account.form.changes else flat
        if account.form.changes:
            return weighing.recursion(account).log_steps()
        hazard, (ends, starts) = weighing.hazard(account.reading, account.noise), np.indices((self.size,) * 2)
        steps = (ends - starts) * math.log1p(-hazard) + np.where(starts, math.log(hazard), 0)
        return np.where(starts <= ends, steps, -np.inf)

    def _starts(self, change: Array) -> tuple[int, ...]:
        return (0, *(np.flatnonzero(change) + 1).tolist()) if self.many else (0, int(change))

    def log_density(self, values: Values) -> Array:
        account, change = np.asarray(values["account"]), np.asarray(values["change"])
        ok = (account >= 0) & (account < len(self.accounts))
        ok &= np.isin(change, (0, 1)).all(axis=1) if self.many else (change >= 1) & (change < self.size)
        total = np.full(len(account), -np.inf)
        for row in np.flatnonzero(ok):
            table, starts = self.log_changes(int(account[row])), np.array(self._starts(change[row]))
            cells = (np.append(starts[1:], self.size) - 1, starts) if self.many else starts[1] - 1
            total[row] = self.log_accounts[int(account[row])] + table[cells].sum()
        if ok.any():
            total[ok] += super().log_density({name: np.asarray(x)[ok] for name, x in values.items()})
        return total

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        # Improbable accounts are drawn from too, so that the identity, which alone uses these, sees them all.
        chances = np.exp(self.log_accounts) + 1 / len(self.accounts)
        account = rng.choice(len(chances), size, p=chances / chances.sum())
        change = np.zeros((size, self.size - 1) if self.many else size, dtype=np.int64)
        for row, table in enumerate(map(self.log_changes, account.tolist())):
            if not self.many:
                change[row] = 1 + np.argmax(table + rng.gumbel(size=table.size))
            end = self.size
            while self.many and (end := int(np.argmax(table[end - 1] + rng.gumbel(size=self.size)))):
                change[row, end - 1] = 1
        values = {"account": account, "change": change}
        for name in self.factors:
            given = self.given(name, values)
            values[name] = given.draw(rng, given.shape)
        return values

    def _products_of(self, i: int, starts: tuple[int, ...]) -> Array:
        """Return the cross-products, number of points and first value of every segment, used or not."""
        lines, used = self._lines[i], np.array(starts if self.accounts[i].form.changes else [0])
        prior = np.diag(lines.noise.count * np.array([1, *[STEEPNESS**-2] * HIGHEST, 0]))
        unused = np.append(prior[np.triu_indices(HIGHEST + 2)], [0, lines.reading.mean])
        table = np.repeat(unused[:, None], self.size if self.many else 2, axis=1)
        table[:, : used.size] = *lines.products(used, HIGHEST), np.diff(used, append=self.size), lines.x[used]
        return table

    def _of_account(self, values: list[Any], account: Array) -> Any:
        return np.array(values)[account.astype(np.intp), None]

    def _fits(self, account: Array, change: Array) -> Fit:
        return self._fitted(tuple(zip(map(int, account), map(self._starts, change), strict=True)))

    def _fitted_of(self, draws: tuple[tuple[int, tuple[int, ...]], ...]) -> Fit:
        tables, account = [self._products(*each) for each in draws], np.array([i for i, _ in draws])
        *products, n, first = np.stack(tables, axis=1)
        names = ("correlation", "shape", "scale", "count", "probability")
        noise = Noise(
            *(self._of_account([getattr(a.noise, name) for a in self.accounts], account) for name in names)
        )
        return Fit.of(noise, n, products, (0, first))

    def _degree(self, account: Array, sloped: Array) -> Array:
        fixed = self._of_account(
            [-1 if a.form.degree is None else a.form.degree for a in self.accounts], account
        )
        return np.where(fixed < 0, sloped, fixed).astype(np.intp)

    def _coefficient(
        self, name: str, account: Array, change: Array, sloped: Array, variance: Array, **higher: Array
    ) -> Normal:
        power, fit = _TERMS.index(name), self._fits(account, change)
        values = [higher[each] for each in _TERMS[power + 1 :]]
        every = fit.coefficient(power, values, self._degree(account, sloped), variance)
        return every if power < 2 else Normal(every.mean()[:, :1], every.std()[:, :1])

    def _sloped(self, account: Array, change: Array) -> Binomial:
        fit = self._fits(account, change)
        flat, sloped = (fit.fitness(fit.n, fit.misfits[degree]) + fit.occam(degree) for degree in (0, 1))
        free = self._of_account([each.form.degree is None for each in self.accounts], account)
        odds = special.logit(self._of_account([each.noise.sloped for each in self.accounts], account))
        return _Logistic(1, odds + np.where(free, sloped - flat, 0))

    def _variance(self, account: Array, change: Array, sloped: Array) -> InverseGamma:
        fit, degree = self._fits(account, change), self._degree(account, sloped)
        if not (isinstance(self.weighing, OneChangeWeighing) and self.weighing.shared):
            return fit.variance(degree)
        misfit = fit.misfit(degree).sum(axis=1, keepdims=True)
        return InverseGamma(fit.noise.shape + self.size / 2, fit.noise.scale + misfit / 2)


class _Logistic(Binomial):
    """One trial whose ``rate`` is held as log odds, so that neither outcome rounds to impossible."""

    def logpdf(self, x: Any) -> Any:
        return np.where(np.isin(x, (0, 1)), special.log_expit(np.where(x, self.rate, -self.rate)), -np.inf)

    def draw(self, rng: np.random.Generator, shape: Any) -> Array:
        return (rng.logistic(size=shape) < self.rate).astype(np.int64)


def accounts_in_pymc(weighing: AnyWeighing, reading: Reading) -> pm.Model:
    """Return the model of the series on the scale of the rivals, given one reading of it."""
    import pymc as pm
    import pytensor.tensor as pt

    accounts = [account for account in weighing.accounts if account.reading is reading]
    data = (reading.plain or reading).source.values
    rows = np.setdiff1d(np.flatnonzero(~np.isnan(data)), reading.outliers)
    size, none = rows.size, math.exp(weighing.log_prior_of_none(reading))
    prior = [a.noise.probability * a.form.share * (1 - none if a.form.changes else none) for a in accounts]

    with pm.Model() as model:
        account = pm.Categorical("account", p=np.maximum(prior, 1e-300) / sum(prior))
        # Accounts that were not weighed take their share of the prior with them.
        pm.Potential("weighed", pt.as_tensor(math.log(sum(prior))))
        if skew := reading.skew:
            distance = (data - skew.end) / skew.unit
            data = 3 * skew.unit * np.cbrt(distance)
            pm.Potential("jacobian", pt.as_tensor(np.log(np.cbrt(distance[rows]) ** -2).sum()))

        def setting(values: list[Any]) -> Any:
            return pt.as_tensor(np.array(values, dtype=float))[pt.clip(account, 0, len(accounts) - 1)]

        changes = setting([each.form.changes for each in accounts])
        if isinstance(weighing, ManyChangesWeighing):
            hazard = setting([weighing.hazard(reading, each.noise) for each in accounts])
            change, room, variances = pm.Bernoulli("change", p=hazard, shape=size - 1), size, size
            some = pt.where(change.any(), -pt.log1mexp((size - 1) * pt.log1p(-hazard)), -np.inf)
            pm.Potential("at_least_one", pt.where(changes, some, 0))
        else:
            change = pt.eq(pm.DiscreteUniform("change", 1, size - 1), np.arange(1, size))
            room, variances = 2, 1 if weighing.shared else 2
        follows = pt.concatenate([[0], 1 - change * changes])
        segment = pt.clip(pt.cumsum(1 - follows) - 1, 0, room - 1).astype("int64")

        sloped = pm.Bernoulli("sloped", p=setting([each.noise.sloped for each in accounts]), shape=room)
        fixed = setting([np.nan if each.form.degree is None else each.form.degree for each in accounts])
        degree = pt.where(pt.isnan(fixed), sloped, fixed)
        shape, scale, count, correlation = (
            setting([getattr(each.noise, name) for each in accounts])
            for name in ("shape", "scale", "count", "correlation")
        )
        sd = pt.sqrt(pm.InverseGamma("variance", alpha=shape, beta=scale, shape=variances)) * np.ones(room)
        steep = STEEPNESS * sd / pt.sqrt(count)
        slope = pm.Normal("slope", 0, steep, shape=room)
        level = pm.Normal("level", reading.mean, sd / pt.sqrt(count), shape=room)

        time = reading.clock - from_start(pt.eq(follows, 0), pt.as_tensor(reading.clock), size)
        mean = level[segment] + (slope * (degree > 0))[segment] * time
        bends = pt.concatenate([pm.Normal(name, 0, steep[0], shape=1) for name in _TERMS[2:]])
        terms = np.array(design(reading.clock, reading.clock[0], HIGHEST)[2:])
        mean += (bends * (degree[0] >= np.arange(2, HIGHEST + 1))) @ terms
        previous = np.maximum(np.arange(size) - 1, 0)
        carried = follows * correlation ** (rows - rows[previous])
        predicted, explained = carried * (data[rows] - mean)[previous], 1.0
        if any(each.noise.share < 1 for each in accounts):
            gains, estimates = zip(*(_settled(each.noise) for each in accounts), strict=True)
            share, explained = setting([each.noise.share for each in accounts]), setting(list(estimates))
            gain = setting(list(gains))
            if reading.weights is not None:
                gain = pt.where(share < 1, pt.minimum(gain * np.sqrt(reading.weights), 1), 1)
            taken = pt.where(follows, gain, share)[previous]
            predicted = accumulated(carried * (1 - taken), taken * predicted, size)
        fresh = (1 - explained * carried**2) / (1 if reading.weights is None else reading.weights)
        pm.Normal("x", mean + predicted, sd[segment] * pt.sqrt(fresh), observed=data[rows])
        if reading.outliers.size:
            pm.Cauchy("outliers", reading.mean, reading.outlier_scale, observed=data[reading.outliers])
    return model


def _settled(noise: Noise) -> tuple[float, float]:
    """Return the gain of the noise's Kalman filter and the variance of its estimate, by running it."""
    explained = gain = 0.0
    for _ in range(2000):
        explained *= noise.correlation**2
        gain = (noise.share - explained) / (1 - explained)
        explained += gain**2 * (1 - explained)
    return gain, explained


def accumulated(factors: Any, terms: Any, size: int) -> Any:
    """Return, in PyTensor, ``y[i] = terms[i] + factors[i] * y[i - 1]``; the first factor must be 0."""
    for power in range((size - 1).bit_length()):
        back = np.maximum(np.arange(size) - 2**power, 0)
        terms, factors = terms + factors * terms[back], factors * factors[back]
    return terms


def from_start(is_start: Any, values: Any, size: int) -> Any:
    """Return, in PyTensor, the value at the start of each time's segment."""
    import pytensor.tensor as pt

    # Each time without a value looks back 1, 2, 4, ... steps, so values spread forwards from starts.
    for power in range((size - 1).bit_length()):
        back = np.maximum(np.arange(size) - 2**power, 0)
        values, is_start = pt.where(is_start, values, values[back]), is_start | is_start[back]
    return values
