"""A/B tests: which of several arms is best, and by how much."""
