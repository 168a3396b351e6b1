"""Saved results, and the folders that hold them."""
