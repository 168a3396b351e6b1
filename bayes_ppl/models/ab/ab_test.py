"""Which of several arms has the best success rate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.labels import encode
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.discrete import BetaBinomialCount, Binomial
from bayes_ppl.models.ab import rows
from bayes_ppl.models.ab.comparison import QuadratureComparison
from bayes_ppl.models.ab.model import ArmsModel, control_among, lift_statistics
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.numerics.special import log_beta_binomial

if TYPE_CHECKING:
    import pymc as pm

#: Beyond these, rounding the rates alone would cost the stated accuracy.
MOST_TRIALS, LEAST_PRIOR = 1e14, 1e-6


def _shape(name: str, value: Any) -> float | Array:
    """Return one shape of the Beta prior, or one for each arm."""
    if type(value) in (int, float) and LEAST_PRIOR <= value <= MOST_TRIALS:
        return float(value)
    shapes = inputs.positives(name, value) if np.ndim(value) else np.asarray(inputs.positive(name, value))
    within = (shapes >= LEAST_PRIOR) & (shapes <= MOST_TRIALS)
    inputs.require(name, shapes, within, f"lie between {LEAST_PRIOR:g} and {MOST_TRIALS:g}")
    return shapes.item() if shapes.size == 1 else shapes


class ABTest(ArmsModel):
    """Success rates of two or more arms, with independent Beta priors.

    Give the counts of each arm; or a table of batches, whose rows are summed by their label in ``arms``;
    or, without ``trials``, one 0/1 outcome and one label for each user. Arms keep the order in which they
    first appear, except that those of raw outcomes are sorted. The model keeps only the totals.

    Examples
    --------
    >>> posterior = ABTest(successes=[45, 62], trials=[400, 420]).solve()
    >>> posterior.prob_best.round(4), posterior.expected_loss.round(4)
    (array([0.0686, 0.9314]), array([0.0356, 0.0007]))
    >>> [round(end, 4) for end in posterior.lift("B").interval(0.95)]
    [-0.0112, 0.081]
    >>> ABTest(successes=[1, 0, 1, 1], arms=["y", "x", "x", "y"]).successes
    array([1., 2.])
    """

    successes: Column = field("data", "column", None, "the successes, or raw 0/1 outcomes")
    trials: Column = field("data", "column", inputs.counts, "the trials; omit for raw outcomes", default=None)
    arms: Names = field("data", "labels", None, "the arm of each row; labels may repeat", default=None)
    alpha: Any = field("prior", "number", _shape, "the Beta prior's successes", default=1.0)
    beta: Any = field("prior", "number", _shape, "the Beta prior's failures", default=1.0)

    outcome = "successes"
    metric = "rate"
    _alternative_priors: ClassVar = {"Beta(0.5, 0.5)": {"alpha": 0.5, "beta": 0.5}, "Beta(1, 1)": {}}
    equations = (
        r"\theta_j \sim \mathrm{Beta}(\alpha, \beta)",
        r"k_j \mid \theta_j \sim \mathrm{Binomial}(n_j, \theta_j)",
    )

    def _settle(self) -> None:
        successes, trials, arms = _totals(self.successes, self.trials, self.arms)
        self._set(successes=successes, trials=trials, arms=arms, control=control_among(arms, self.control))
        if (most := max(trials.tolist())) > MOST_TRIALS:
            raise InputError(f"trials must be at most {MOST_TRIALS:g} in each arm; got {most:.15g}.")
        for name, shape in (("alpha", self.alpha), ("beta", self.beta)):
            if type(shape) is not float and len(shape) != len(arms):
                raise InputError(f"{name} must be one number or {len(arms)}, one an arm; got {len(shape)}.")
        if self.rope and self.rope >= 1:
            raise InputError(f"rope must be a difference of rates, below 1; got rope={self.rope:.15g}.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.arms

    @classmethod
    def example(cls) -> Self:
        return cls(successes=[45, 62, 51], trials=[400, 420, 380], alpha=2, beta=9)

    def solve(self) -> ArmsPosterior:
        """Return the posterior: independently, ``theta_j | k ~ Beta(alpha + k_j, beta + n_j - k_j)``.

        Its ``predictive(trials=1)`` is the distribution of each arm's successes in that many new trials.
        """
        a, b = self.alpha + self.successes, self.beta + (self.trials - self.successes)

        def predictive(trials: Any = 1) -> BetaBinomialCount:
            trials = inputs.counts("trials", trials)
            if len(trials) != 1:
                inputs.same_length(trials=trials, arms=self.arms)
            return BetaBinomialCount(trials + 0 * a, a, b)

        theta = Beta(a, b)
        return ArmsPosterior(
            self,
            {"theta": theta},
            QuadratureComparison(theta),
            log_evidence=lambda: log_beta_binomial(self.successes, self.trials, self.alpha, self.beta).sum(),
            predictive=predictive,
            dims={"theta": ["arm"], "successes": ["arm"]},
            coords={"arm": self.arms},
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.arms}) as model:
            alpha, beta = pm.Data("alpha", self.alpha), pm.Data("beta", self.beta)
            theta = pm.Beta("theta", alpha=alpha, beta=beta, dims="arm")
            trials = pm.Data("trials", self.trials).astype("int64")
            successes = pm.Data("successes_data", self.successes)
            pm.Binomial("successes", n=trials, p=theta, observed=successes, dims="arm")
        return model

    def prior_distribution(self) -> Joint:
        each = np.ones(len(self.arms))
        theta = Beta(self.alpha * each, self.beta * each)
        return Joint({"theta": theta}, dims={"theta": ["arm"]}, coords={"arm": self.arms})

    def describe_prior(self) -> str:
        if type(self.alpha) is type(self.beta) is float:
            return f"theta ~ Beta({self.alpha:.12g}, {self.beta:.12g}) in each arm"
        return f"theta ~ {Beta(self.alpha, self.beta)}, arm by arm"

    def likelihood(self, values: Values) -> Binomial:
        return Binomial(self.trials, values["theta"])

    def _extended(self, data: Mapping[str, Any]) -> Self:
        """Match the batch to this model's arms by label; an arm that it leaves out gets no trials."""
        trials = None if data.get("trials") is None else inputs.counts("trials", data["trials"])
        unlabelled = trials is not None and data.get("arms") is None
        *counts, arms = _totals(data["successes"], trials, self.arms if unlabelled else data.get("arms"))
        placed = np.zeros((2, len(self.arms)))
        placed[:, [self.arms.index(inputs.choice("arms", arm, self.arms)) for arm in arms]] = counts
        return self.replace(successes=self.successes + placed[0], trials=self.trials + placed[1])

    @np.errstate(invalid="ignore")
    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self.successes / self.trials}

    def observed_metric(self) -> Array | None:
        vague = np.all(self.alpha <= 1) and np.all(self.beta <= 1)
        return self.maximum_likelihood()["theta"] if vague else None

    def tally(self) -> dict[str, Any]:
        counts = {"successes": self.successes.astype(int), "trials": self.trials.astype(int)}
        return counts | {"rate": self.maximum_likelihood()["theta"]}

    def statistics(self) -> dict[str, Statistic]:
        overall = {"overall rate": lambda data: data.sum(axis=1) / max(self.trials.sum(), 1)}
        return overall | lift_statistics(
            self, lambda data: data / np.maximum(self.trials, 1), self.trials > 0
        )


def _totals(successes: Any, trials: Array | None, arms: Any) -> tuple[Array, Array, tuple[str, ...]]:
    """Return the successes, trials and label of each arm, from any of the three forms of data."""
    if trials is None:
        if arms is None:
            raise InputError("give trials, or arms with one label for each 0/1 outcome; got neither.")
        successes, trials, names = rows.count_rows(successes, arms)
    else:
        successes = inputs.counts("successes", successes)
        inputs.same_length(successes=successes, trials=trials)
        inputs.successes_within_trials(successes, trials)
        if arms is None:
            return successes, trials, rows.default_arms(len(trials))
        codes, names = encode("arms", arms, sort=False, most=rows.MOST_ARMS)
        inputs.same_length(successes=successes, arms=codes)
        successes, trials = (np.bincount(codes, counts, len(names)) for counts in (successes, trials))
    successes.flags.writeable = trials.flags.writeable = False
    return successes, trials, names
