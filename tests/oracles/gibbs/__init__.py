"""Eight published Gibbs samplers, each with three planted slips. ``SAMPLERS`` holds them by name."""

from tests.oracles.gibbs import ffbs, hierarchical, horseshoe, lasso, lda, mixture, probit, semi_conjugate
from tests.oracles.gibbs.sampler import Gibbs

SAMPLERS = {
    module.__name__.rpartition(".")[2]: Gibbs(module)
    for module in (semi_conjugate, hierarchical, lasso, probit, mixture, horseshoe, lda, ffbs)
}
