"""The integral over the unknowns that no closed form removes."""
