"""Naive Bayes for measurements: one normal density for each feature in each class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from bayes_ppl.core.inputs import Array, numbers, positives, same_length
from bayes_ppl.naive_bayes.base import NaiveBayes
from bayes_ppl.naive_bayes.blocks import Matrix
from bayes_ppl.naive_bayes.ends import Ends
from bayes_ppl.naive_bayes.gaussian_likelihood import GaussianLikelihood
from bayes_ppl.naive_bayes.labelled import Labelled
from bayes_ppl.naive_bayes.moments import Moments, moments
from bayes_ppl.naive_bayes.priors import in_class_order


class GaussianNB(NaiveBayes):
    """Naive Bayes for measurements, which may be missing (NaN) and in any units.

    Parameters
    ----------
    priors : mapping or sequence, optional
        The probability of each class; by default its share of the rows.
    var_smoothing : float, optional
        This share of a feature's own overall variance is added to its variance in each class. By default
        1e-9 is, and a class with very few rows or tied values is also kept from being too narrow.
    estimate : str
        ``"ml"``, or under the prior 1 / variance the posterior ``"mean"``, the joint mode ``"map"``, or
        the Student's t ``"predictive"``.

    Examples
    --------
    >>> model = GaussianNB().fit([[1.0], [3.0], [7.0], [9.0]], ["low", "low", "high", "high"])
    >>> model.predict([[4.0], [6.0]]).tolist()
    ['low', 'high']
    """

    _prior_name = "priors"

    def __init__(
        self, *, priors: Any = None, var_smoothing: float | None = None, estimate: str = "ml"
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.estimate = estimate

    def _count(self, data: Matrix, rows: Labelled) -> Moments:
        return moments(data, rows)

    def _estimate(self, tally: Moments) -> GaussianLikelihood:
        return GaussianLikelihood(tally, self.var_smoothing, self.estimate, self._names(None))

    @classmethod
    def from_parameters(
        cls,
        prior: Mapping[Any, float],
        means: Mapping[Any, Any],
        variances: Mapping[Any, Any],
        features: Sequence[str] | None = None,
    ) -> Self:
        """Return the classifier in which ``means[label]`` and ``variances[label]`` describe a class."""
        classes = cls._stated_classes(prior)
        mean = [numbers("means", row, least=1) for row in in_class_order("means", means, classes)]
        variance = [positives("variances", row) for row in in_class_order("variances", variances, classes)]
        for label, row, spread in zip(classes.tolist(), mean, variance, strict=True):
            same_length(
                **{"the first means": mean[0], f"means[{label!r}]": row, f"variances[{label!r}]": spread}
            )
        tally = Moments(np.ones_like(mean), np.array(mean), np.array(variance), Ends.unknown(len(mean[0])))
        return cls(var_smoothing=0)._state(prior, tally, len(mean[0]), features)

    @property
    def theta_(self) -> Array:
        """The mean of each feature (columns) in each class (rows)."""
        return self._likelihood.mean

    @property
    def var_(self) -> Array:
        """The variance, floor included, of each feature in each class; for Student's t, the squared scale."""
        return self._likelihood.fitted_variance

    @property
    def epsilon_(self) -> Array:
        """What ``var_smoothing`` adds to the variances of each feature."""
        return self._likelihood.floor

    def gaussian_likelihood(self) -> tuple[GaussianLikelihood, Array]:
        """Return the fitted densities, and the columns of X that they describe."""
        self._need_fit()
        return self._likelihood, np.arange(self.n_features_in_)
