"""Output folders: a run replaces an earlier one whole or not at all, and touches no other file.

A hidden ledger in the folder lists, for each run, the files that it wrote with their checksums.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock

from bayes_ppl.core.inputs import InputError

LEDGER = ".bayes-ppl.json"
LOCK = ".bayes-ppl.lock"
STAGE = ".bayes-ppl-unfinished-"
USUAL_FILES = ("report.html", "result.json", "posterior.nc", "arrays.npz")

type Run = dict[str, str]


def checksum(content: bytes) -> str:
    """Return the SHA-256 digest of ``content``."""
    return hashlib.sha256(content).hexdigest()


def check_folder(folder: str | os.PathLike[str], names: Iterable[str] = USUAL_FILES) -> None:
    """Refuse a folder that cannot take the files ``names``; call this before work that takes long."""
    folder = Path(folder)
    try:
        nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
        with tempfile.TemporaryFile(dir=nearest):
            pass
        if nearest == folder:
            with FileLock(folder / LOCK) if (folder / LOCK).exists() else nullcontext():
                _refuse_foreign(folder, names, _runs(folder))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. Choose another folder.") from error


def write_folder(folder: str | os.PathLike[str], files: Mapping[str, str | bytes]) -> Path:
    """Write ``files`` by relative name, in place of any earlier run that wrote one of those names."""
    folder = Path(folder)
    contents = {name: item.encode() if isinstance(item, str) else item for name, item in files.items()}
    if outside := [name for name in contents if not _inside(name)]:
        raise InputError(f"a file name must stay inside its folder; got {outside[0]!r}.")
    check_folder(folder, ())
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        runs = _runs(folder)
        _refuse_foreign(folder, contents, runs)
        new = {name: checksum(content) for name, content in contents.items()}
        kept = [run for run in runs if not run.keys() & new.keys()]
        stale = {name for run in runs if run not in kept for name in run} - new.keys()
        for abandoned in folder.glob(STAGE + "*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=STAGE, dir=folder) as temporary:
            # The first ledger owns both old and new files, in case the power fails among the renames.
            ledgers = [json.dumps({"version": 1, "runs": [*each, new]}).encode() for each in (runs, kept)]
            moves = [(LEDGER, ledgers[0]), *contents.items(), (LEDGER, ledgers[1])]
            for i, (name, content) in enumerate(moves):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _write(Path(temporary, str(i)), content)
            with _uninterrupted():
                for i, (name, _) in enumerate(moves):
                    os.replace(Path(temporary, str(i)), folder / name)
                for name in stale:
                    if _ours(folder, name, runs):
                        (folder / name).unlink()
    return folder


def _write(path: Path, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _runs(folder: Path) -> list[Run]:
    """Return the runs in the ledger. Without a readable one, no file counts as ours."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        runs = json.loads((folder / LEDGER).read_bytes())["runs"]
        return [{name: digest for name, digest in run.items() if _inside(name)} for run in runs]
    return []


def _ours(folder: Path, name: str, runs: list[Run]) -> bool:
    path = folder / name
    if not path.is_file() or path.resolve() != folder.resolve() / name:
        return False
    return checksum(path.read_bytes()) in {run.get(name) for run in runs}


def _refuse_foreign(folder: Path, names: Iterable[str], runs: list[Run]) -> None:
    for name in names:
        path = folder / name
        if os.path.lexists(path.parent) and not path.parent.is_dir():
            raise InputError(f"{path.parent} is not a folder. Move it, or choose another folder.")
        if os.path.lexists(path) and not _ours(folder, name, runs):
            why = (
                "has changed since bayes-ppl wrote it"
                if any(name in run for run in runs)
                else "was not written by bayes-ppl"
            )
            raise InputError(f"{path} {why}, so it is not overwritten. Move it, or choose another folder.")


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and requests to terminate until the block ends."""
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda caught, _: held.append(caught)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
