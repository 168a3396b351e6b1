"""Whether two programs define the same posterior, and the same evidence."""
