"""Full conditionals, as a Gibbs sampler draws from them."""
