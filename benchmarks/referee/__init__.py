"""How often the referee is wrong. ``python -m benchmarks.referee`` prints the tables in its README.md."""
