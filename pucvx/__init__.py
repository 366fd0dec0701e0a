"""Certified convex positive-unlabeled learning under prior shift and asymmetric costs."""

import lazy_loader

__version__ = "0.4.0"

# SciPy, CVXPY and scikit-learn take seconds to load, so each name is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
