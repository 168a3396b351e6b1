"""Calibrating a classifier's probabilities, and scoring them on held-out rows."""
