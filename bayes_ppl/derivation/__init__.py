"""A posterior from the log density alone: recognise conditionals, remove them, integrate the rest."""
