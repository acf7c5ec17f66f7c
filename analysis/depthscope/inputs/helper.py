"""Does for the `depthscope` command what needs a Python library, and prints the answer.

The command imports this without the package's `__init__`, and each job imports only its own
libraries, so that it starts quickly and takes little memory.
"""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

# Each job, and its module.
JOBS = {"decode": "images", "download": "hub", "flatten": "corpus", "tokenise": "tokenising"}


class Refusal(Exception):
    """What the user has to put right."""


def main(argv: Sequence[str]) -> int:
    """The arguments are a job's name, and those of its function. A failure prints its cause."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files go
    try:
        job = getattr(import_module(f"depthscope.inputs.{JOBS[argv[0]]}"), argv[0])
        answer = str(job(*argv[1:]))
    except (Refusal, OSError) as error:
        sys.stdout.buffer.write(os.fsencode(" ".join(str(error).split())))
        return 2
    except KeyboardInterrupt:
        return 130
    sys.stdout.buffer.write(os.fsencode(answer))
    return 0
