"""The families that priors, posteriors and predictive distributions are made of.

Each is a frozen record of its parameters, which may be arrays, with SciPy's method names. Parameters are
not checked. See docs/distributions.md.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
