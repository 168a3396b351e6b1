"""The size of a change whose date is known."""
