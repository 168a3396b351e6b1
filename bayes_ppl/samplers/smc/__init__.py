"""Sequential Monte Carlo, for models with discrete variables or separate modes."""
