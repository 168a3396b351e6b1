"""Samplers: nutpie's NUTS, and sequential Monte Carlo."""
