"""Means, variances and regression coefficients of Gaussian data."""
