"""Approximations to a posterior: whether mean-field factors are optimal, and how far off any one is."""
