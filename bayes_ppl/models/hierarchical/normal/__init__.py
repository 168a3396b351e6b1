"""Estimates with standard errors, pooled through a Normal population."""
