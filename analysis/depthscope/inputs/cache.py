"""Writes a file of the command's cache, whole or not at all."""

import fcntl
import filecmp
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from depthscope.inputs.helper import Refusal


def store(out: Path, parts: Iterable[bytes]) -> None:
    """`parts` must raise no OSError of its own, since that is blamed on the cache."""
    temporary = out.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.parent.with_suffix(".lock").open("a") as lock:
            # With the lock held, any temporary file is that of a process which was killed.
            with suppress(OSError):  # some file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
                for left in out.parent.glob(".*.tmp"):
                    left.unlink()
            with temporary.open("wb") as file:
                file.writelines(parts)
            # Another process may be reading an equal file.
            if not (out.exists() and filecmp.cmp(temporary, out, shallow=False)):
                temporary.replace(out)
    except OSError as error:
        raise Refusal(
            f"cannot write to the cache '{out.parent.parent}': {error.strerror}; make room there, "
            "or name another folder in DEPTHSCOPE_CACHE"
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
