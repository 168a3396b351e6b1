"""Compile the Stan programs that the tests use, so that they find them in the cache."""

from pathlib import Path

if __name__ == "__main__":
    from bayes_ppl.backends.stan.process import canonical, compiled

    for path in sorted(Path(__file__).parent.glob("*.stan")):
        compiled(canonical(path))
