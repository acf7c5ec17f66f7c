"""Turns labelled images into the file that a run reads: each one's label, and then its pixels."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from depthscope.inputs.cache import store
from depthscope.inputs.classifier import Classifier
from depthscope.inputs.helper import Refusal
from depthscope.inputs.image_sources import Archive, Folder, Pixels, Source, pictures_by_class

LUMA = np.array([0.299, 0.587, 0.114])


def versions(files: Iterable[Path]) -> str:
    """Differs whenever one of the files does."""
    digest = hashlib.sha256()
    for file in files:
        status = file.stat() if file.exists() else None
        times = status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest.update(os.fsencode(f"{file} {times}\n"))
    return digest.hexdigest()


def converted(image: Pixels, size: int, channels: int, resample: Image.Resampling) -> Pixels:
    """Of two or four channels, the last is taken for alpha if another number is asked for."""
    if len(image) != channels:
        image = image[: 1 if len(image) < 3 else 3]
    if len(image) == 3 and channels == 1:
        grey = np.tensordot(LUMA, image, 1)[None]
        image = (grey.round() if image.dtype == np.uint8 else grey).astype(image.dtype)
    if image.shape[1:] != (size, size):
        planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in image)
        image = np.stack([np.asarray(plane.resize((size, size), resample)) for plane in planes])
    return np.broadcast_to(image, (channels, size, size))


def numbered(labels: NDArray[Any], classifier: Classifier | None) -> NDArray[Any]:
    if labels.dtype.kind == "i":
        return labels
    classes, places = np.unique(labels, return_inverse=True)
    return np.array(classifier.numbers_of(classes))[places] if classifier else places


class Conversion:
    def __init__(
        self, source: Source, size: int, channels: int, classifier: Classifier | None
    ) -> None:
        self.source, self.classifier = source, classifier
        self.size, self.channels = size or source.size, channels or source.channels
        if not self.size:
            raise Refusal(f"{source.why_no_size}; give --image-size to make them equal squares")
        if self.channels not in (1, 3, source.channels):
            raise Refusal(f"it has {source.channels} channels, but --channels is {channels}")
        self.labels = numbered(source.labels, classifier)
        counts = np.unique(self.labels, return_counts=True)[1]
        self.shares = counts / counts.sum()
        self.digest = hashlib.sha256()
        self.means, self.squares = np.zeros((2, self.channels))
        self.least, self.most = np.inf, -np.inf

    def records(self) -> Iterator[bytes]:
        resample = self.classifier.resample if self.classifier else Image.Resampling.BILINEAR
        stored = np.uint8 if self.source.has_bytes else np.float32
        for name, label, own in zip(
            self.source.labels, self.labels, self.source.images(), strict=True
        ):
            own = own.astype(stored)
            self.digest.update(os.fsencode(f"{name} {own.shape}") + own.tobytes())
            self.least, self.most = min(self.least, own.min()), max(self.most, own.max())
            image = converted(own, self.size, self.channels, resample)
            values = image.reshape(self.channels, -1).astype(float)
            self.means += values.mean(axis=1) / len(self.labels)
            self.squares += (values**2).mean(axis=1) / len(self.labels)
            yield np.int32(label).tobytes() + image.tobytes()

    def normalisation(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each channel's centre and scale."""
        if self.classifier is None:
            deviation = np.sqrt(np.maximum(self.squares - self.means**2, 0))
            is_constant = deviation <= 1e-6 * np.abs(self.means)
            return self.means, 1 / np.where(is_constant, 1, deviation)
        if not self.source.has_bytes and (self.least < 0 or self.most > 1):
            raise Refusal(
                f"its pixels go from {self.least:g} to {self.most:g}, but a pretrained model "
                "needs them as uint8 or from 0 to 1, and normalises them itself"
            )
        white = 1 if self.source.has_bytes else 1 / 255
        return self.classifier.centre * white, self.classifier.scale / white

    def description(self) -> dict[str, Any]:
        """src/hub/images.hpp says what these mean."""
        centre, scale = self.normalisation()
        return {
            "digest": self.digest.hexdigest()[:12],
            "count": len(self.labels),
            "classes": max(int(self.labels.max()) + 1, 2),
            "entropy": float(self.shares @ np.log(1 / self.shares)),
            "own_size": self.source.size or self.size,
            "own_channels": self.source.channels,
            "has_bytes": self.source.has_bytes,
            "centre": centre.tolist(),
            "scale": scale.tolist(),
        }


def decode(
    source: str, cache: str, size: str, channels: str, config: str, preprocessor: str
) -> str:
    """Writes the file unless the cache has it, and describes it as JSON."""
    path = Path(source)
    if not path.exists():
        raise Refusal("it does not exist")
    classes = pictures_by_class(path) if path.is_dir() else {}
    inputs = [file for files in classes.values() for file in files] or [path]
    inputs += [Path(file) for file in (config, preprocessor) if file]
    request = repr((source, size, channels, config)).encode()
    out = Path(cache, hashlib.sha256(request).hexdigest()[:24] + ".bin")
    before = versions(inputs)
    with suppress(OSError, ValueError, KeyError):
        known = out.with_suffix(".json").read_text()
        if json.loads(known)["versions"] == [before, versions([out])]:
            return known
    classifier = Classifier(Path(config), Path(preprocessor), int(channels)) if config else None
    images = Folder(path, classes) if classes else Archive(path)
    conversion = Conversion(images, int(size), int(channels), classifier)
    store(out, conversion.records())
    if versions(inputs) != before:
        raise Refusal("it changed while it was being read")
    description = json.dumps(
        conversion.description() | {"file": out.name, "versions": [before, versions([out])]}
    )
    store(out.with_suffix(".json"), [description.encode()])
    return description
