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
STAGE = ".bayes-ppl-unfinished"
USUAL_FILES = ("report.html", "result.json", "posterior.nc", "arrays.npz")

type FilePath = str | os.PathLike[str]
type Run = dict[str, str]


def checksum(content: bytes) -> str:
    """Return the SHA-256 digest of ``content``."""
    return hashlib.sha256(content).hexdigest()


def check_folder(
    folder: FilePath, names: Iterable[str] = USUAL_FILES, reads: Iterable[FilePath | int] = ()
) -> None:
    """Refuse a folder that cannot take the files ``names``; call this before work that takes long.

    A folder whose earlier output is among the files or descriptors that this run ``reads`` is refused too.
    """
    folder = Path(folder)
    try:
        nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
        tempfile.TemporaryFile(dir=nearest).close()
        with FileLock(folder / LOCK) if (folder / LOCK).exists() else nullcontext():
            runs = earlier_runs(folder)
            _refuse_foreign(folder, names, runs)
            sources = [os.stat(each) for each in reads if os.path.exists(each)]
            for path in (folder / name for run in runs for name in run):
                if path.exists() and any(os.path.samestat(path.stat(), each) for each in sources):
                    raise InputError(
                        f"{path} is read by this run, and saving to {folder} would replace or remove it. "
                        "Choose another folder."
                    )
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. Choose another folder.") from error


def write_folder(folder: FilePath, files: Mapping[str, str | bytes]) -> Path:
    """Write ``files`` by relative name, in place of any earlier run that wrote one of those names."""
    folder = Path(folder)
    contents = {name: item.encode() if isinstance(item, str) else item for name, item in files.items()}
    if outside := [name for name in contents if not _inside(name)]:
        raise InputError(f"a file name must stay inside its folder; got {outside[0]!r}.")
    check_folder(folder, ())
    folder.mkdir(parents=True, exist_ok=True)
    # Two runs that renamed at once would leave a mixture that neither could load.
    with FileLock(folder / LOCK):
        runs = earlier_runs(folder)
        new = {name: checksum(content) for name, content in contents.items()}
        contents = {name: content for name, content in contents.items() if _digest(folder, name) != new[name]}
        _refuse_foreign(folder, contents, runs)
        kept = [run for run in runs if not run.keys() & new.keys()]
        old = {n: d for run in runs if run not in kept for n, d in run.items() if _digest(folder, n) == d}
        # The ledger goes first and lists both runs, so the next run mends whatever a crash leaves.
        contents = {LEDGER: json.dumps({"version": 1, "runs": [*kept, old, new]}).encode(), **contents}
        stage = folder / STAGE
        shutil.rmtree(stage, ignore_errors=True)

        try:
            for i, (name, content) in enumerate(contents.items()):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _write(stage / str(i), content)
            with _uninterrupted():
                for i, name in enumerate(contents):
                    os.replace(stage / str(i), folder / name)
                for name in old.keys() - new.keys():
                    (folder / name).unlink(missing_ok=True)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    return folder


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C, ``kill`` and a closed terminal until the block ends. Only the main thread can."""
    held: list[int] = []
    main = threading.current_thread() is threading.main_thread()
    stops = [each for each in signal.Signals if main and each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    before = {each: signal.signal(each, lambda caught, _: held.append(caught)) for each in stops}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        for caught in held:
            signal.raise_signal(caught)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def earlier_runs(folder: Path) -> list[Run]:
    """Return the runs in the ledger. Without a readable one, no file counts as ours."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        runs = json.loads((folder / LEDGER).read_bytes())["runs"]
        return [{name: digest for name, digest in run.items() if _inside(name)} for run in runs if run]
    return []


def _digest(folder: Path, name: str) -> str:
    """Return the checksum of a file in the folder; nothing if it is absent, or reached through a link."""
    path = folder / name
    return checksum(path.read_bytes()) if path.is_file() and path.resolve() == folder.resolve() / name else ""


def _refuse_foreign(folder: Path, names: Iterable[str], runs: list[Run]) -> None:
    for name in names:
        path, written = folder / name, {run[name] for run in runs if name in run}
        if os.path.lexists(path.parent) and not path.parent.is_dir():
            raise InputError(f"{path.parent} is not a folder. Move it, or choose another folder.")
        if os.path.lexists(path) and _digest(folder, name) not in written:
            why = "has changed since bayes-ppl wrote it" if written else "was not written by bayes-ppl"
            raise InputError(f"{path} {why}, so it is not overwritten. Move it, or choose another folder.")
