"""One change, or any number of changes, in a series."""
