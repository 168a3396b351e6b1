"""Sensitivity to the prior."""
