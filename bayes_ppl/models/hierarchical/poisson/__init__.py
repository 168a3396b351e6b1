"""Rates of events, pooled through a Gamma population."""
