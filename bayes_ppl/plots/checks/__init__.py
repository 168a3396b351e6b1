"""The figures of each check."""
