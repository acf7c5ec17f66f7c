"""Saves the training images of Debian's package dataset-fashion-mnist: fashion_mnist.py OUT.npz"""

import gzip
import sys
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")

# An IDX file has a header of four bytes, and of four more for each axis.
images = gzip.decompress((FOLDER / "train-images-idx3-ubyte.gz").read_bytes())[16:]
labels = gzip.decompress((FOLDER / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
Path(sys.argv[1]).parent.mkdir(parents=True, exist_ok=True)
np.savez(
    sys.argv[1],
    images=np.frombuffer(images, np.uint8).reshape(-1, 28, 28),
    labels=np.frombuffer(labels, np.uint8),
)
