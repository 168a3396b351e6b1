"""Conditionals of known families: how each is recognised, fitted and confirmed."""
