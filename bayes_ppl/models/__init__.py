"""The catalogue: each model is solved exactly and has a PyMC counterpart. A folder holds each family."""

from bayes_ppl.models.registry import find, names, register

__all__ = ["find", "names", "register"]
