"""Finds the `depthscope` command, and calls its `compare`."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]

MESSAGE_PREFIX = "depthscope: "


class DepthscopeError(Exception):
    """The command is missing, or refused its input. It has the message and the `exit_code`."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def executable() -> str:
    """DEPTHSCOPE_EXECUTABLE, or the command installed with this package, or the one on PATH."""
    named = os.environ.get("DEPTHSCOPE_EXECUTABLE")
    beside = Path(sysconfig.get_path("scripts"), "depthscope")
    found = shutil.which(named) if named else shutil.which(beside) or shutil.which("depthscope")
    if found is None:
        raise DepthscopeError(
            f"cannot find the command {named or 'depthscope'}: put it on PATH, "
            "or name it in DEPTHSCOPE_EXECUTABLE"
        )
    return found


def compare(paths: Sequence[str], options: Mapping[str, object]) -> str:
    """What `depthscope compare` prints. An option that is None is not given."""
    flags = [f"--{flag}={value}" for flag, value in options.items() if value is not None]
    done = subprocess.run(
        [executable(), "compare", *flags, *map(os.path.abspath, paths)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    # With some files unreadable, the exit code is 1 and the tables are those of the others.
    if done.returncode not in (0, 1) or not done.stdout:
        raise DepthscopeError(done.stderr.strip().removeprefix(MESSAGE_PREFIX), done.returncode)
    return done.stdout
