"""One set of formulas, as conditionals to verify and as a kernel to run.

A sampler's module gives ``DATA``, ``model()``, ``SLIPS`` (the variable to blame for each) and
``conditionals(stats, slip, **data)``. It takes its families from ``stats``, which is SciPy's for a claim and
a far quicker stand-in for a kernel.
"""

import inspect
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
from scipy import special, stats


def _drawn_by(draw):
    """Return a family whose frozen distributions have ``rvs`` and nothing else."""
    return lambda *args, **kwds: SimpleNamespace(rvs=lambda random_state: draw(random_state, *args, **kwds))


def _gamma(rng, a, scale):
    return rng.gamma(a, size=np.broadcast(a, scale).shape) * scale


def _truncnorm(rng, a, b, loc, scale):
    """One end is infinite. The other tail is inverted in logs."""
    side, end = np.where(np.isinf(b), -1, 1), np.where(np.isinf(b), -a, b)
    return loc + scale * side * special.ndtri_exp(special.log_ndtr(end) - rng.exponential(size=end.shape))


QUICK = SimpleNamespace(
    norm=_drawn_by(lambda rng, loc, scale: rng.normal(loc, scale)),
    gamma=_drawn_by(_gamma),
    invgamma=_drawn_by(lambda rng, a, scale: 1 / _gamma(rng, a, 1 / scale)),
    invgauss=_drawn_by(lambda rng, mu, scale: rng.wald(mu * scale, scale)),
    truncnorm=_drawn_by(_truncnorm),
    dirichlet=_drawn_by(lambda rng, alpha: rng.dirichlet(alpha)),
    multivariate_normal=_drawn_by(
        lambda rng, mean, cov: mean + np.linalg.cholesky(cov) @ rng.standard_normal(len(mean))
    ),
    rv_discrete=_drawn_by(
        lambda rng, values: values[0][np.searchsorted(values[1].cumsum()[:-1], rng.random())]
    ),
)


def _nudged(family, error, *args, **kwds):
    """Return SciPy's ``family`` with a relative ``error`` in its last parameter, or in one probability."""
    if "values" in kwds:
        values, shares = kwds["values"]
        shares = shares * (1 + error * (values == 0))
        return stats.rv_discrete(values=(values, shares / shares.sum()))
    if "scale" in kwds:
        return getattr(stats, family)(*args, **kwds | {"scale": kwds["scale"] * (1 + error)})
    return getattr(stats, family)(*args[:-1], args[-1] * (1 + error), **kwds)


@cache
def _arguments(code):
    return inspect.getargs(code).args


def _draw(function, name, state, rng):
    def at(**more):
        given = function(**{n: (state | more)[n] for n in _arguments(function.__code__)})
        return [row.rvs(rng) for row in given] if isinstance(given, list) else given.rvs(rng)

    if "index" not in _arguments(function.__code__):
        return np.asarray(at())
    values = np.array(state[name])
    for index in range(len(values)):
        values[index] = at(index=index, **{name: values})
    return values


def _update(module, slip, names, state, data, rng):
    functions = import_module(module).conditionals(QUICK, slip, **data)
    state = dict(state)
    for name in names:
        state[name] = _draw(functions[name], name, state, rng)
    return state


class Gibbs:
    """A ``model()`` and its ``slips``; with any one, its ``conditionals``, ``updates`` or ``step``."""

    def __init__(self, module):
        self._module, self.model, self.slips = module, module.model, module.SLIPS
        self.collapse = getattr(module, "COLLAPSE", ())

    def conditionals(self, slip=None, families=stats):
        return self._module.conditionals(families, slip, **self._module.DATA)

    def nudged(self, name, error):
        """Return the conditional of ``name`` alone, with a relative ``error`` in one parameter."""
        families = SimpleNamespace(**{family: partial(_nudged, family, error) for family in vars(QUICK)})
        return {name: self.conditionals(families=families)[name]}

    def updates(self, slip=None):
        """Return a kernel for each variable. One that integrates others out draws them afresh afterwards."""
        return {
            name: partial(_update, self._module.__name__, slip, [name, *self.collapse])
            for name in self.conditionals()
            if name not in self.collapse
        }

    def step(self, slip=None):
        return partial(_update, self._module.__name__, slip, list(self.conditionals()))
