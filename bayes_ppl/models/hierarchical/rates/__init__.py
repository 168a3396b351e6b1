"""The solver that the Binomial and the Poisson hierarchy share: conjugate rates under a population."""
