"""Modelling languages. Each gives a ``LogDensity`` and, if it can, a ``Simulator``."""
