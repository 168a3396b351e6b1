"""Which parameters of a claimed vector or matrix are wrong.

One wrong mean bends the residual along every element that is correlated with it, so lines cannot tell.
Instead the model's own parameters are recovered from its density, and set beside the claim's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_ppl.checks.identity.implied import Density, Ellipse, fit_ellipse, fit_natural
from bayes_ppl.checks.identity.slices import ROUNDED, TINY, as_wide, centred
from bayes_ppl.checks.result import Fault, Kind
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import contrasted, factor

#: Up to this many faults get a sentence each.
MOST_FAULTS = 12
#: Of more than that, up to this many are listed by name.
MOST_NAMED = 500
#: A claim of unknown form is searched for a Normal's parameters up to this size, at one call a pair.
_LARGEST_UNKNOWN = 100

#: A fault, and the element along which to draw it.
type Located = tuple[Fault, int]


@dataclass(frozen=True, eq=False)
class Block:
    """A vector or matrix, flattened: its labels, its log density on both sides, and draws from the claim."""

    name: str
    labels: Sequence[str]
    shape: tuple[int, ...]
    claim: Density
    model: Density
    draws: Array
    #: If the claim is known to be a Normal or a t: its centre, the root of its scale matrix, and ``df``.
    ellipse: tuple[Array, Array, float] | None
    #: How far rounding may move either density.
    noise: float
    rng: np.random.Generator
    #: For a symmetric matrix, its side. The entries of its parameters then stand for its own.
    side: int = 0

    @property
    def discrete(self) -> bool:
        """Whether its elements are counts."""
        return self.draws.dtype.kind in "iu"


@dataclass(frozen=True, eq=False)
class _Entries:
    """Entries of one parameter, for the elements ``first``, or for their pairs with ``second``."""

    noun: str
    kind: Kind
    claimed: Array
    implied: Array
    #: The error in each, in units that make it comparable with the others; 0 where it is right.
    size: Array
    first: Array
    second: Array

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.size))

    def faults(self, block: Block) -> list[Located]:
        order = np.argsort(-np.abs(self.size), kind="stable")[: self.count]
        if not self.count:
            return []
        head, worst = f"{block.name} has the wrong {self.noun}", int(self.first[order[0]])
        every = self.count == len(self.size) > 1
        if every and (change := _common_change(self.claimed, self.implied)):
            return [(Fault(block.name, self.kind, f"{head} in every entry: {change}."), worst)]
        located = [(self._fault(block, at), int(self.first[at])) for at in order[:MOST_FAULTS]]
        if self.count <= MOST_FAULTS:
            return located
        which = "every entry" if every else f"{self.count:,} of {len(self.size):,} entries"
        if not every and self.count <= MOST_NAMED:
            which += f" ({'; '.join(self._label(block, at) for at in np.sort(order))})"
        return [(Fault(block.name, self.kind, f"{head} in {which}. The worst follows."), worst), located[0]]

    def _label(self, block: Block, at: int) -> str:
        if block.side:
            return block.labels[self.first[at] * block.side + self.second[at]]
        return " and ".join(block.labels[i] for i in dict.fromkeys([self.first[at], self.second[at]]))

    def _fault(self, block: Block, at: int) -> Fault:
        label, claimed, implied = self._label(block, at), self.claimed[at], self.implied[at]
        # Beside the difference, a value this small is the fit's rounding.
        shown = contrasted(
            *(0.0 if abs(x) < 1e-8 * abs(claimed - implied) else x for x in (claimed, implied))
        )
        numbers = f"{self.noun} is claimed to be {shown[0]}, and the model implies {shown[1]}"
        if self.first[at] != self.second[at] and not block.side:
            kind: Kind = "dependence"
            message = f"{label} have the wrong dependence: their {numbers}."
        else:
            kind, sizes = (
                "location" if block.side else self.kind,
                {"mean": centred(self.size[at]), "sd": as_wide(claimed / implied)},
            )
            size = f"the claim {sizes[self.noun]}; " if self.noun in sizes else ""
            message = f"{label} has the wrong {kind}: {size}its {numbers}."
        return Fault(label, kind, message + (ROUNDED if abs(self.size[at]) < TINY else ""))


def _common_change(claimed: Array, implied: Array) -> str | None:
    """Word the one factor or term that mends every entry, if there is one."""
    for verb, changes, idle in (("multiply it by", implied / claimed, 1), ("add", implied - claimed, 0)):
        if np.ptp(changes) <= 1e-5 * abs(changes[0] - idle) < np.inf:
            return f"{verb} {factor(changes[0]) if idle else f'{changes[0]:.4g}'}"
    return None


def _vector(
    noun: str, kind: Kind, claimed: Array, implied: Array, unit: Array, error: Array | float
) -> _Entries:
    size, index = np.nan_to_num((claimed - implied) / unit), np.arange(len(claimed))
    return _Entries(noun, kind, claimed, implied, np.where(np.abs(size) > error, size, 0), index, index)


def _matrix(noun: str, claimed: Array, implied: Array, error: float) -> _Entries:
    (i, j), widths = np.triu_indices(len(claimed)), np.sqrt(np.maximum(np.diag(claimed), np.diag(implied)))
    size = np.nan_to_num((claimed - implied)[i, j] / widths[i] / widths[j])
    size = np.where(np.abs(size) > error, size, 0)
    return _Entries(
        noun, "spread" if size[i == j].any() else "dependence", claimed[i, j], implied[i, j], size, i, j
    )


def _simplest(*accounts: Sequence[_Entries]) -> Sequence[_Entries]:
    """Return the way of writing the parameters in which fewest are wrong: the slip was likely made there."""
    counts = [sum(entries.count for entries in account) for account in accounts]
    if not counts[0]:
        return ()
    return accounts[int(np.argmin([count or np.inf for count in counts]))]


def _scale_faults(
    block: Block, nouns: tuple[str, str], claimed: Array, implied: Array, error: float
) -> list[Located]:
    """Compare two matrices as a factor and entries: their own, their inverses', or sds and correlations."""
    faults, ratios = [], np.diag(implied) / np.diag(claimed)
    factor = float(np.nanmedian(ratios))
    if abs(factor - 1) > error and (np.abs(ratios / factor - 1) <= error).mean() > 0.5:
        change = _common_change(np.ones(1), np.array([factor]))
        message = f"{block.name} has the wrong spread: its whole {nouns[0]} is off by a factor; {change}."
        faults, claimed = [(Fault(block.name, "spread", message), 0)], factor * claimed
    sds = [np.sqrt(np.diag(matrix)) for matrix in (claimed, implied)]
    correlations = [matrix / np.outer(sd, sd) for matrix, sd in zip((claimed, implied), sds, strict=True)]
    accounts = [
        [_matrix(nouns[0], claimed, implied, error)],
        [_matrix(nouns[1], _inverse(claimed), _inverse(implied), error)],
    ]
    if nouns[0] == "covariance":
        spread = _vector("sd", "spread", sds[0], sds[1], sds[1], error)
        accounts.insert(0, [spread, _matrix("correlation", correlations[0], correlations[1], error)])
        # A wrong variance alone is one entry of the covariance, and a wrong covariance is best named so.
        if not spread.count:
            del accounts[0]
    return faults + [fault for entries in _simplest(*accounts) for fault in entries.faults(block)]


def _inverse(matrix: Array) -> Array:
    widths = np.sqrt(np.abs(np.diag(matrix)))
    units = np.outer(*[np.where(widths > 0, widths, 1)] * 2)
    return np.linalg.pinv(matrix / units, rtol=1e-12, hermitian=True) / units


def _degrees(block: Block, claimed: float, implied: float) -> list[Located]:
    words = [f"{df:.6g}" if np.isfinite(df) else "infinite, as in a Normal" for df in (claimed, implied)]
    message = (
        f"{block.name} has the wrong shape: its degrees of freedom are claimed to be {words[0]}, and the "
        f"model implies that they are {words[1]}."
    )
    return [(Fault(block.name, "shape", message), 0)]


def _elliptical_faults(
    block: Block, loc: Array, root: Array, df: float, marginal: bool
) -> list[Located] | None:
    claimed = Ellipse(loc, root @ root.T, df)
    implied = fit_ellipse(block.model, loc, root, block.noise, block.rng)
    if implied is None or (marginal and np.isfinite(implied.df)):
        return None
    sds = np.sqrt(np.diag(implied.scale))
    gaps = np.append((loc - implied.loc) / sds, (claimed.scale - implied.scale) / np.outer(sds, sds))
    # Among tightly correlated elements, the identity sees errors that are small beside their own sds.
    error = max(
        implied.error, min(block.noise, np.abs(np.nan_to_num(gaps, posinf=0, neginf=0)).max() / 100), 1e-9
    )
    means = _vector("mean", "location", loc, implied.loc, sds, error)
    if marginal:
        spreads = _vector("sd", "spread", np.linalg.norm(root, axis=1), sds, sds, error)
        return means.faults(block) + spreads.faults(block)
    nouns = ("covariance", "precision") if np.isinf(df) else ("shape matrix", "inverse shape matrix")
    faults = _scale_faults(block, nouns, claimed.scale, implied.scale, error)
    if abs(1 / df - 1 / implied.df) > error:
        faults += _degrees(block, df, implied.df)
    precisions = [_inverse(side.scale) for side in (claimed, implied)]
    terms = precisions[0] @ loc, precisions[1] @ implied.loc
    unit = np.sqrt(np.diag(precisions[1]))
    linear = _vector("precision times mean", "location", *terms, unit, error * (1 + np.abs(loc / sds).max()))
    if means.count > 1 and faults and not linear.count:
        return faults  # the means are wrong only because they were solved for with the wrong matrix
    return [fault for entries in _simplest([means], [linear]) for fault in entries.faults(block)] + faults


@np.errstate(all="ignore")
def wrong_marginals(block: Block) -> list[Located] | None:
    """Return the wrong means and sds of a block; None unless the model is Normal."""
    return block.ellipse and _elliptical_faults(block, *block.ellipse, marginal=True)


@np.errstate(all="ignore")
def wrong_parameters(block: Block) -> list[Located] | None:
    """Return the faults of a Normal, t, Dirichlet, multinomial or (inverse) Wishart, if both are one."""
    if block.ellipse:
        return _elliptical_faults(block, *block.ellipse, marginal=False)
    x, shape, first = block.draws, block.shape, block.draws[0].reshape(block.shape)
    if block.discrete:
        return _multinomial_faults(block)
    if len(shape) == 2 and shape[0] == shape[1] and np.allclose(first, first.T, atol=0):
        return _wishart_faults(block, x.reshape(-1, *shape))
    if np.allclose(x.sum(axis=1), 1) and x.min() >= 0:
        fit = fit_natural(np.log(x), block.claim(x), block.model(x), block.noise)
        if fit is None:
            return None
        unit = np.sqrt(np.abs(fit.implied + 1))
        entries = _vector(
            "concentration", "location", fit.claimed + 1, fit.implied + 1, unit, fit.error / unit
        )
        return entries.faults(block)
    if x.shape[1] > _LARGEST_UNKNOWN:
        return None
    own = fit_ellipse(block.claim, x.mean(axis=0), np.diag(x.std(axis=0)), block.noise, block.rng)
    if own is None:
        return None
    return _elliptical_faults(block, own.loc, np.linalg.cholesky(own.scale), own.df, marginal=False)


def _multinomial_faults(block: Block) -> list[Located] | None:
    x, orders = block.draws, special.gammaln(block.draws + 1).sum(axis=1)
    fit = fit_natural(x, block.claim(x) + orders, block.model(x) + orders, block.noise)
    if fit is None or np.ptp(x.sum(axis=1)):
        return None
    claimed, implied, error = special.softmax(fit.claimed), special.softmax(fit.implied), 2 * fit.error.max()
    # One wrong weight moves every share a little, when they are scaled to sum to one.
    weights = claimed * np.median(implied / claimed)
    accounts = [
        [_vector(noun, "location", own, implied, implied, error)]
        for noun, own in (("probability", claimed), ("relative weight", weights))
    ]
    return [fault for entries in _simplest(*accounts) for fault in entries.faults(block)]


def _wishart_faults(block: Block, matrices: Array) -> list[Located] | None:
    side = matrices.shape[1]
    (i, j), sides = np.triu_indices(side), (block.claim(block.draws), block.model(block.draws))
    for sign in (1, -1):
        inner = matrices if sign > 0 else np.linalg.pinv(matrices, hermitian=True)
        statistics = np.column_stack(
            [np.linalg.slogdet(matrices)[1], inner[:, i, j] * np.where(i == j, -0.5, -1)]
        )
        if fit := fit_natural(statistics, *sides, block.noise):
            break
    else:
        return None
    scales = np.zeros((2, side, side))
    scales[:, i, j] = scales[:, j, i] = fit.claimed[1:], fit.implied[1:]
    widths = np.sqrt(np.abs(np.diag(scales[1])))
    error = float(np.max(fit.error[1:] / widths[i] / widths[j]))
    if sign > 0:
        scales, error = np.linalg.inv(scales), error * np.linalg.cond(scales[1] / np.outer(widths, widths))
    found = _scale_faults(
        replace(block, side=side), ("scale matrix", "inverse scale matrix"), scales[0], scales[1], error
    )
    faults = [(fault, row * (side + 1)) for fault, row in found]
    if abs(fit.claimed[0] - fit.implied[0]) > fit.error[0]:
        faults += _degrees(block, *(sign * (2 * own[0] + side + 1) for own in (fit.claimed, fit.implied)))
    return faults
