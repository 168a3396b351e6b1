"""Run every timing and accuracy check, and rewrite the tables in benchmarks/README.md."""

from __future__ import annotations

import argparse
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
PAGE = FOLDER / "README.md"
HEADERS = {
    "speed": ["Work", "Time", "Peer", "Speed-up", "Memory", "Target", ""],
    "accuracy": ["Model", "Quantity", "Cases", "Refused", "Worst error", "Tolerance", ""],
}


def measure(name: str) -> str:
    """Run one module in a process of its own, showing its rows as they come, and return its table."""
    header = HEADERS[name.partition("_")[0]]
    lines = ["| " + " | ".join(header) + " |\n", "|---" * len(header) + "|\n"]
    print(f"\n{name}", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=FOLDER.parent) as child:
        for line in child.stdout or ():
            print(line, end="", flush=True)
            lines += [line] * line.startswith("|")
    if child.returncode:
        sys.exit(f"{name} failed, so its table was left as it was.")
    return "".join(lines)


def main() -> None:
    """Replace each table between its two markers."""
    names = [
        module.name
        for module in pkgutil.iter_modules([str(FOLDER)])
        if module.name.partition("_")[0] in HEADERS
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=names, metavar="NAME", help=f"any of {', '.join(names)}; by default all"
    )
    for name in parser.parse_args().names or names:
        table = measure(name)
        before, _, after = re.split(
            rf"(?s)(<!-- {name} -->.*?<!-- end -->)", PAGE.read_text(encoding="utf-8")
        )
        PAGE.write_text(f"{before}<!-- {name} -->\n\n{table}\n<!-- end -->{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
