"""Independent answers, random cases and planted faults. The benchmarks run the same ones at length."""
