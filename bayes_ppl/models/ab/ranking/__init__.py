"""Which arm is best, and by how much, given the posterior of each."""
