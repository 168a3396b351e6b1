"""The ``bayes-ppl`` command. Each subcommand is a module whose ``add_parser`` sets ``run``."""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

COMMANDS = (
    "demo",
    "models",
    "solve",
    "compare",
    "derive",
    "verify",
    "run",
    "report",
    "classify",
    "sbc",
    "sequential",
)
#: The machine or the program failed, as with a full disk; no verdict was reached.
FAILED = 4
PIPE_CLOSED = 141
STATUSES = "exit status: 0 done or agree, 1 disagree, 2 bad input, 3 inconclusive, 4 failed, 130 interrupted"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. No failure is reported as 0 or 1, which are verdicts."""
    if arguments is None:
        # As a whole process: loading and compiling make millions of lasting objects, which the collector
        # would otherwise walk again and again, and once more at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with _heeding_ctrl_c():
            return _run(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return _stop(130, "\nbayes-ppl: interrupted. Results saved earlier are intact.")
    except SystemExit:
        return _stop(FAILED, "bayes-ppl: a library ended the run, with no verdict.")
    except BrokenPipeError:
        return _stop(PIPE_CLOSED)
    except (OSError, MemoryError) as error:
        cause = error if isinstance(error, OSError) else "out of memory"
        return _stop(FAILED, f"bayes-ppl: failed: {cause}.\nResults saved earlier are intact.")
    except BaseException:  # A panic in a Rust library is no Exception.
        fault = "bayes-ppl: failed unexpectedly, with no verdict. This is a fault in the program."
        return _stop(FAILED, traceback.format_exc() + fault)


def _stop(status: int, message: str = "") -> int:
    """Print ``message`` if that can be done. A stream that cannot be written must not change the status."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, message and message + "\n")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            # Python would try what is left in the buffer again at exit, and then exit with 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


@contextmanager
def _heeding_ctrl_c() -> Iterator[None]:
    """Repeat Ctrl-C until the command ends: compilers drop one that lands in a callback, or disguise it."""
    handler, pressed, repeated = signal.getsignal(signal.SIGINT), threading.Event(), threading.Event()

    def repeat() -> None:
        if signal.getsignal(signal.SIGINT) is interrupt:
            repeated.set()
            signal.raise_signal(signal.SIGINT)

    def interrupt(*_: object) -> None:
        # Only the user's own second Ctrl-C may cut short the cleaning up after the first.
        cleaning_up = repeated.is_set() and sys.exception() is not None
        repeated.clear()
        pressed.set()
        threading.Timer(0.2, repeat).start()
        if not cleaning_up:
            raise KeyboardInterrupt

    # A shell tells its background jobs to ignore Ctrl-C, and only the main thread may handle signals.
    if handler is not signal.default_int_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed.is_set():
            raise KeyboardInterrupt


def _run(arguments: list[str]) -> int:
    # Imported here so that Ctrl-C and a broken installation are handled during start-up too.
    from bayes_ppl.cli.output import BAD_INPUT, say
    from bayes_ppl.core.inputs import InputError

    if sys.stdout is None:
        raise OSError("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Buffered, a write that argparse lets fail in silence fails again at the flush below.
        sys.stdout.reconfigure(errors="backslashreplace", write_through=False)
    parser = _parser(arguments[:1])
    if not arguments:
        parser.print_help(sys.stderr)
    try:
        chosen = parser.parse_args(arguments)
    except SystemExit as stop:
        sys.stdout.flush()
        return BAD_INPUT if stop.code else 0
    try:
        _keep_inputs(vars(chosen))
        status: int = chosen.run(chosen)
    except InputError as error:
        say(f"bayes-ppl: {error}")
        return BAD_INPUT
    sys.stdout.flush()
    return status


def _keep_inputs(chosen: dict[str, Any]) -> None:
    """Refuse an output folder whose earlier files the command reads."""
    if chosen.get("out"):
        from bayes_ppl.io.results.folder import check_folder

        # Any word may name a file: an option that takes several values also swallows a FILE after it.
        # What report reads, it leaves as it is.
        given = [value for name, value in chosen.items() if name not in ("out", "saved")]
        paths = [path for each in given for path in (each if isinstance(each, list) else [each])]
        # A file that is redirected to standard input is known by its descriptor.
        reads = [0 if path == "-" else path for path in paths if isinstance(path, str | os.PathLike)]
        check_folder(chosen["out"], (), reads)


def _parser(first: Sequence[str]) -> argparse.ArgumentParser:
    """Return the parser; if the ``first`` argument names a command, no other command is imported."""
    from bayes_ppl import __version__
    from bayes_ppl.cli.options import Parser

    parser = Parser(
        prog="bayes-ppl",
        description="Solve Bayesian models exactly and by PyMC, and say whether the two agree.",
        epilog=STATUSES,
    )
    parser.add_argument("--version", action="version", version=f"bayes-ppl {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [name for name in COMMANDS if name in first] or COMMANDS:
        importlib.import_module(f"bayes_ppl.cli.{name}").add_parser(subparsers)
    return parser
