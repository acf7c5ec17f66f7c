"""The tests that need PyTorch. scripts/test-torch runs them."""

import logging
import os
import sys
from pathlib import Path

import matplotlib
import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = [
    str(ROOT / name) for name in ("analysis", "examples", "tests/reference", "analysis/tests")
]

sys.path += FOLDERS
matplotlib.use("agg")
torch.set_num_threads(1)
os.environ.setdefault("DEPTHSCOPE_EXECUTABLE", str(ROOT / "build" / "depthscope"))
os.environ["DEPTHSCOPE_PYTHON"] = sys.executable
os.environ["PYTHONPATH"] = os.pathsep.join([*FOLDERS, str(Path(__file__).parent)])


class Warnings(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


@pytest.fixture(autouse=True)
def warned():
    """What depthscope logs. A fault of the watch only warns, so a test must expect it to pass."""
    handler, logger = Warnings(), logging.getLogger("depthscope")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    yield handler.messages
    logger.removeHandler(handler)
    assert [text for text in handler.messages if ", the run is " not in text] == []
