"""Reads labelled images one at a time, from an .npz file or from a folder for each class."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from depthscope.inputs.helper import Refusal

Pixels = NDArray[Any]  # [channels, height, width]

IMAGE_ARRAYS = ("images", "x", "x_train", "train_images", "arr_0")
LABEL_ARRAYS = ("labels", "y", "y_train", "train_labels", "arr_1")
MOST_CHANNELS = 4
# What zipfile and NumPy raise for an archive that is damaged, encrypted or of another kind.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
)
GREY_MODES = ("1", "L", "LA", "I;16", "I;16B")


@dataclass
class Source:
    labels: NDArray[Any]  # whole numbers or names
    channels: int
    has_bytes: bool
    size: int  # 0 unless all images are the same square
    why_no_size: str

    def images(self) -> Iterator[Pixels]:
        raise NotImplementedError


def member(archive: zipfile.ZipFile, wanted: tuple[str, ...], what: str) -> str:
    names = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    for name in wanted:
        if name in names:
            return names[name]
    raise Refusal(
        f"it has the arrays {', '.join(list(names)[:8])}, but its {what} must be called one of "
        f"{', '.join(wanted)}"
    )


def read_header(array: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first_version = np.lib.format.read_magic(array) == (1, 0)
    formats = np.lib.format
    return (formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0)(
        array
    )


def checked_labels(labels: NDArray[Any], name: str, count: int) -> NDArray[Any]:
    if labels.shape not in ((count,), (count, 1)):
        is_one_hot = labels.ndim == 2 and len(labels) == count
        raise Refusal(
            f"its {count} images need one label each, but {name} has the shape {labels.shape}"
            + ("; if that is one-hot, save its argmax" if is_one_hot else "")
        )
    labels = labels.reshape(count)
    if labels.dtype.kind in "US":
        return labels.astype(str)
    if labels.dtype.kind not in "biuf":
        raise Refusal(f"{name} is of the type {labels.dtype}, but must hold numbers or names")
    wrong = np.flatnonzero(~((labels >= 0) & (labels < 1 << 20) & (labels == np.floor(labels))))
    if len(wrong):
        raise Refusal(
            f"{name}[{wrong[0]}] is {labels[wrong[0]]}, but a label must be a name, or a whole "
            "number from 0 to 1048575"
        )
    return labels.astype(np.int64)


class Archive(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self.member = member(archive, IMAGE_ARRAYS, "images")
                shape, is_fortran, self.type = read_header(archive.open(self.member))
                of_labels = member(archive, LABEL_ARRAYS, "labels")
                labels = np.lib.format.read_array(archive.open(of_labels))
        except DAMAGE as error:
            raise Refusal(f"it is no .npz file of plain arrays, nor a folder ({error})") from error
        self.name = self.member.removesuffix(".npy")
        if self.type.kind not in "biuf":
            raise Refusal(f"{self.name} is of the type {self.type}, but must hold numbers")
        if is_fortran:
            raise Refusal(f"{self.name} is in Fortran order; save it with numpy.ascontiguousarray")
        self.shape = (*shape[1:], 1) if len(shape) == 3 else shape[1:]
        if len(self.shape) != 3 or 0 in shape or min(self.shape[::2]) > MOST_CHANNELS:
            raise Refusal(
                f"{self.name} has the shape {shape}, but must be [images, height, width], with "
                f"up to {MOST_CHANNELS} channels as its second or last axis"
            )
        first, middle, last = self.shape
        self.channels_last = last <= MOST_CHANNELS and (first > MOST_CHANNELS or first == middle)
        channels, height, width = (last, first, middle) if self.channels_last else self.shape
        super().__init__(
            checked_labels(labels, of_labels.removesuffix(".npy"), shape[0]),
            channels,
            self.type == np.uint8,
            height if height == width else 0,
            f"the images of {self.name} are {height} by {width} pixels",
        )

    def images(self) -> Iterator[Pixels]:
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as array:
                read_header(array)
                for index in range(len(self.labels)):
                    stored = array.read(math.prod(self.shape) * self.type.itemsize)
                    image = np.frombuffer(stored, self.type).reshape(self.shape)
                    if not (np.abs(image) < 1e30).all():
                        raise Refusal(f"{self.name}[{index}] has a pixel that is NaN or too large")
                    yield image.transpose(2, 0, 1) if self.channels_last else image
        except DAMAGE as error:
            raise Refusal(f"{self.name} is damaged or cut short ({error})") from error


def visible(folder: Path) -> list[Path]:
    """Archives from macOS bring a folder __MACOSX of metadata."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def pictures_below(folder: Path) -> Iterator[Path]:
    for path in visible(folder):
        if path.is_dir():
            yield from pictures_below(path)
        elif is_picture(path):
            yield path


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in Image.registered_extensions()


def pictures_by_class(folder: Path) -> dict[str, list[Path]]:
    entries = visible(folder)
    classes = {path.name: list(pictures_below(path)) for path in entries if path.is_dir()}
    for path in entries:
        if path.is_file() and is_picture(path):
            raise Refusal(
                f"'{path.name}' has no class; put each picture in the folder of its class"
            )
        if path.name.lower() == "train" and all(entry.is_dir() for entry in visible(path)):
            raise Refusal(
                f"its folder '{path.name}' holds folders, so it is no class; give '{path}'"
            )
    for name, pictures in classes.items():
        if not pictures:
            raise Refusal(f"the folder of the class '{name}' has no pictures")
    if not classes:
        raise Refusal("it must have a folder of pictures for each class")
    return classes


class Folder(Source):
    def __init__(self, path: Path, classes: dict[str, list[Path]]) -> None:
        self.path = path
        self.files = [file for files in classes.values() for file in files]
        first_of_size: dict[tuple[int, int], Path] = {}
        is_grey = True
        for file in self.files:
            with self.opened(file) as picture:
                first_of_size.setdefault(picture.size, file.relative_to(path))
                is_grey &= picture.mode in GREY_MODES
        (width, height), *others = first_of_size
        examples = [f"'{file}' is {h} by {w} pixels" for (w, h), file in first_of_size.items()]
        super().__init__(
            np.repeat(list(classes), [len(files) for files in classes.values()]),
            1 if is_grey else 3,
            True,
            height if height == width and not others else 0,
            " and ".join(examples[:2]),
        )

    def opened(self, file: Path, decode: bool = False) -> Image.Image:
        try:
            picture: Image.Image = Image.open(file)
            if picture.mode in ("I", "F"):
                raise ValueError("it has 32 bits a pixel, so put it in an .npz file")
            if decode:
                picture.load()
                ImageOps.exif_transpose(picture, in_place=True)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise Refusal(f"'{file.relative_to(self.path)}' cannot be read: {error}") from error
        return picture

    def images(self) -> Iterator[Pixels]:
        for file in self.files:
            picture = self.opened(file, decode=True)
            if picture.mode.startswith("I;16"):  # which convert() would clip, and not scale
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            pixels = np.asarray(picture.convert("L" if self.channels == 1 else "RGB"))
            yield np.atleast_3d(pixels).transpose(2, 0, 1)
