"""Probabilities and shares, under Beta and Dirichlet priors."""
