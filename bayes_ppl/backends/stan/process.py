"""Compile a Stan program once, and keep a process of it that answers for many points at a time."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import threading
import weakref
from enum import IntEnum
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
from filelock import FileLock

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.progress import progress

_HEADER = Path(__file__).with_name("serve.hpp")


class Task(IntEnum):
    """As in serve.hpp. All but the first take points on the natural scale."""

    CONSTRAIN, DENSITY, DENSITY_WITH_JACOBIAN, GRADIENT, TRANSFORMED, GENERATED = range(6)


def cmdstan() -> Path:
    """Return the folder of CmdStan."""
    try:
        return Path(cmdstanpy.cmdstan_path())
    except ValueError as error:
        raise ImportError(
            "from_stan needs CmdStan. Install it with: conda install -c conda-forge cmdstan, and then "
            "activate that environment."
        ) from error


def canonical(path: Path) -> str:
    """Return the program in Stan's own layout, with its included files and without its comments."""
    return _stanc(path, "--auto-format", "--canonicalize=includes,strip-comments")


def declarations(path: Path) -> dict[str, Any]:
    """Return the variables that each block declares, by the name of the block."""
    return json.loads(_stanc(path, "--info"))


def _stanc(path: Path, *options: str) -> str:
    command = [str(cmdstan() / "bin" / "stanc"), *options, "--include-paths=.", f"./{path.name}"]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise InputError(f"{path.name} must be a valid Stan program; stanc says:\n{done.stderr.strip()}")
    return done.stdout


def compiled(source: str) -> Path:
    """Return the executable, from a cache that is keyed on all that goes into it."""
    key = hashlib.blake2b(
        f"{cmdstan()}\n{_HEADER.read_text()}\n{source}".encode(), digest_size=12
    ).hexdigest()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bayes-ppl" / "stan"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{key}.lock"):
        if not (executable := folder / key).exists():
            with tempfile.TemporaryDirectory() as scratch, progress("Compiling Stan", 1) as advance:
                (program := Path(scratch, "model.stan")).write_text(source, encoding="utf-8")
                try:
                    with cmdstanpy.disable_logging():
                        made = cmdstanpy.compile_stan_file(program, user_header=shutil.copy(_HEADER, scratch))
                except ValueError as error:
                    raise RuntimeError(
                        "CmdStan could not build the program, as above. If it is from conda-forge, activate "
                        "its environment, which holds its C++ compiler."
                    ) from error
                Path(shutil.copy(made, folder / f"{key}.part")).replace(executable)
                advance(1)
    return executable


class Process:
    """The running program. ``shapes`` is of all that it declares; ``coordinates`` names whose each one is."""

    def __init__(self, executable: Path, data: str) -> None:
        self._lock, folder = threading.Lock(), Path(tempfile.mkdtemp())
        self.data, self._log = folder / "data.json", folder / "log"
        self.data.write_text(data, encoding="utf-8")
        with self._log.open("w") as log:
            self._child = subprocess.Popen(
                [executable, "diagnose", "random", "seed=1", "data", "file=data.json"],
                cwd=folder,
                env=os.environ | {"BAYES_PPL_SERVE": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._stop = weakref.finalize(self, _stop, self._child, folder)
        assert self._child.stdout
        lines = (line.decode(errors="replace").split() for line in self._child.stdout)
        declared = next((words[1:] for words in lines if words[:1] == ["serving"]), None)
        if declared is None:
            raise InputError(f"data must fit the program's data block; Stan says: {self.last_message}")
        self.shapes = {name: tuple(map(int, shape)) for name, *shape in (w.split(".") for w in declared)}
        self.coordinates = np.array([word.partition(".")[0] for word in next(lines)])

    @property
    def running(self) -> bool:
        """Whether it can still answer."""
        return self._child.poll() is None

    @property
    def last_message(self) -> str:
        """The last line that Stan wrote about an error."""
        return self._log.read_text(errors="replace").strip().rpartition("\n")[2]

    def ask(self, task: Task, points: Array, length: int) -> Array:
        """Return ``length`` numbers for each row of ``points``; NaN where Stan rejects it."""
        assert self._child.stdin
        assert self._child.stdout
        with self._lock:
            try:
                self._child.stdin.write(
                    np.concatenate([[task, *points.shape, length], points.ravel()]).tobytes()
                )
                self._child.stdin.flush()
                answer = self._child.stdout.read(8 * len(points) * length)
                if len(answer) < 8 * len(points) * length:
                    raise InputError(f"the Stan program must run; it stopped with: {self.last_message}")
            except BaseException:
                self._stop()  # Half an answer may be left in the pipe.
                raise
        return np.frombuffer(answer).reshape(len(points), length).copy()


def _stop(child: subprocess.Popen[bytes], folder: Path) -> None:
    child.kill()
    child.communicate()
    shutil.rmtree(folder, ignore_errors=True)
