"""Numbered pieces of work on local cores or a cluster, and checkpoints to resume them from."""
