from . import data as data
from . import decisions as decisions
from . import distributions as distributions
from . import models as models
from . import naive_bayes as naive_bayes
from . import testing as testing
from .backends import from_numpyro as from_numpyro
from .backends import from_stan as from_stan
from .backends.function import from_function as from_function
from .checks.compare import compare as compare
from .checks.compare import verify as verify
from .checks.draws.external import check_draws as check_draws
from .checks.result import Result as Result
from .core.distribution import Distribution as Distribution
from .core.inputs import InputError as InputError
from .core.model import Model as Model
from .core.posterior import Posterior as Posterior
from .core.protocols import LogDensity as LogDensity
from .core.protocols import Run as Run
from .core.protocols import Sampler as Sampler
from .core.protocols import Simulator as Simulator
from .core.protocols import Support as Support
from .core.table import Table as Table
from .decisions.stopping.stream import SequentialTest as SequentialTest
from .decisions.stopping.table import sequential as sequential
from .derivation.derive import derive as derive
from .derivation.errors import DeriveError as DeriveError
from .derivation.posterior import DerivedPosterior as DerivedPosterior
from .models.ab.ab_counts import ABCounts as ABCounts
from .models.ab.ab_log_normal import ABLogNormal as ABLogNormal
from .models.ab.ab_normal import ABNormal as ABNormal
from .models.ab.ab_ratings import ABRatings as ABRatings
from .models.ab.ab_revenue import ABRevenue as ABRevenue
from .models.ab.ab_summary import ABSummary as ABSummary
from .models.ab.ab_test import ABTest as ABTest
from .models.ab.ab_waiting import ABWaiting as ABWaiting
from .models.change_point.binomial import BinomialChangePoint as BinomialChangePoint
from .models.change_point.binomial import BinomialManyChanges as BinomialManyChanges
from .models.change_point.change_point import ChangePoint as ChangePoint
from .models.change_point.columns.many import MultivariateManyChanges as MultivariateManyChanges
from .models.change_point.columns.one import MultivariateChangePoint as MultivariateChangePoint
from .models.change_point.known_date.intervention import Intervention as Intervention
from .models.change_point.many_changes import ManyChanges as ManyChanges
from .models.change_point.poisson import PoissonChangePoint as PoissonChangePoint
from .models.change_point.poisson import PoissonManyChanges as PoissonManyChanges
from .models.change_point.scans import cusum as cusum
from .models.change_point.scans import t_scan as t_scan
from .models.change_point.variance_change_point import VarianceChangePoint as VarianceChangePoint
from .models.conjugate.gaussian.gaussian_mean import GaussianMean as GaussianMean
from .models.conjugate.proportions.beta_binomial import BetaBinomial as BetaBinomial
from .models.hierarchical.binomial.model import HierarchicalBinomial as HierarchicalBinomial
from .models.hierarchical.normal.means import HierarchicalMeans as HierarchicalMeans
from .models.hierarchical.normal.meta_analysis import MetaAnalysis as MetaAnalysis
from .models.hierarchical.normal.model import HierarchicalNormal as HierarchicalNormal
from .models.hierarchical.poisson.model import HierarchicalPoisson as HierarchicalPoisson
from .plots.gallery import figures as figures
from .report.folder import save as save
from .samplers.fit import fit as fit

__version__: str
from .checks.bayes_factor import bayes_factor as bayes_factor
from .checks.conditionals.check import verify_conditionals as verify_conditionals
from .checks.kernel.check import check_kernel as check_kernel
from .checks.ppc.check import ppc as ppc
from .checks.same_model.check import same_model as same_model
from .checks.sbc.check import sbc as sbc
from .checks.sensitivity.check import sensitivity as sensitivity
from .checks.sweep import sweep as sweep
from .checks.variational.approximation import check_approximation as check_approximation
from .checks.variational.cavi import verify_cavi as verify_cavi
from .core.pointwise import add_pointwise as add_pointwise
from .distributions.elicitation import beta_prior as beta_prior
from .distributions.elicitation import normal_prior as normal_prior
from .io.fits import read_draws as read_draws
from .io.results.record import Record as Record
from .io.results.saved import load as load
from .io.study import Study as Study
from .io.study import read_study as read_study
from .models.conjugate.gaussian.gaussian import Gaussian as Gaussian
from .models.conjugate.gaussian.gaussian_mean_mixture import GaussianMeanMixture as GaussianMeanMixture
from .models.conjugate.gaussian.gaussian_variance import GaussianVariance as GaussianVariance
from .models.conjugate.gaussian.linear_regression import LinearRegression as LinearRegression
from .models.conjugate.gaussian.log_normal import LogNormal as LogNormal
from .models.conjugate.gaussian.multivariate_gaussian import MultivariateGaussian as MultivariateGaussian
from .models.conjugate.gaussian.multivariate_gaussian_covariance import (
    MultivariateGaussianCovariance as MultivariateGaussianCovariance,
)
from .models.conjugate.gaussian.multivariate_gaussian_mean import (
    MultivariateGaussianMean as MultivariateGaussianMean,
)
from .models.conjugate.prior_mixture import PriorMixture as PriorMixture
from .models.conjugate.proportions.beta_binomial_mixture import BetaBinomialMixture as BetaBinomialMixture
from .models.conjugate.proportions.beta_geometric import BetaGeometric as BetaGeometric
from .models.conjugate.proportions.beta_negative_binomial import BetaNegativeBinomial as BetaNegativeBinomial
from .models.conjugate.proportions.dirichlet_categorical import DirichletCategorical as DirichletCategorical
from .models.conjugate.proportions.dirichlet_multinomial import DirichletMultinomial as DirichletMultinomial
from .models.conjugate.proportions.hypergeometric import Hypergeometric as Hypergeometric
from .models.conjugate.proportions.multinomial_naive_bayes import (
    MultinomialNaiveBayes as MultinomialNaiveBayes,
)
from .models.conjugate.rates.gamma_exponential import GammaExponential as GammaExponential
from .models.conjugate.rates.gamma_poisson import GammaPoisson as GammaPoisson
from .models.conjugate.rates.gamma_poisson_mixture import GammaPoissonMixture as GammaPoissonMixture
from .models.conjugate.rates.gamma_rate import GammaRate as GammaRate
from .models.conjugate.rates.inverse_gamma_scale import InverseGammaScale as InverseGammaScale
from .models.conjugate.rates.pareto_shape import ParetoShape as ParetoShape
from .models.conjugate.rates.weibull_rate import WeibullRate as WeibullRate
from .models.conjugate.uniform_bound import UniformBound as UniformBound
from .models.conjugate.von_mises_direction import VonMisesDirection as VonMisesDirection
