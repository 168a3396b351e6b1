"""Models whose posterior is of the same family as their prior."""
