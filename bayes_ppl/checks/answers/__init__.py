"""What the identity leaves out: marginals, normalising constants, reported answers, the sampler's model."""
