"""Rates and scales, under Gamma priors."""
