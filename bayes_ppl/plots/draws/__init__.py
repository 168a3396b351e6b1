"""The figures of a posterior's variables, and of any draws beside them."""
