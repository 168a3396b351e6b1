"""The test of an MCMC kernel, by paired draws from the joint distribution of unknowns and data."""
