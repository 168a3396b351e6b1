"""Bayesian models solved exactly and by PyMC, with a referee that says whether the two agree.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so that solving a
model exactly never loads PyMC, ArviZ, matplotlib or scikit-learn.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
