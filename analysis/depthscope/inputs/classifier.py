"""How a pretrained classifier takes its pixels, and which number it gives each class."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from depthscope.inputs.helper import Refusal

# Those of transformers' ViTImageProcessor.
DEFAULTS: dict[str, Any] = {
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
    "resample": Image.Resampling.BILINEAR,
    "do_center_crop": False,
}


class Classifier:
    def __init__(self, config: Path, preprocessor: Path, channels: int) -> None:
        self.names: dict[str, str] = json.loads(config.read_bytes()).get("id2label") or {}
        given = json.loads(preprocessor.read_bytes()) if preprocessor.exists() else {}
        steps = DEFAULTS | {key: value for key, value in given.items() if value is not None}
        if steps["do_center_crop"]:
            raise Refusal(f"'{preprocessor}' has do_center_crop, which is not implemented")
        try:
            self.resample = Image.Resampling(steps["resample"])
            factor = float(steps["rescale_factor"]) if steps["do_rescale"] else 1.0
            mean, std = (
                (steps["image_mean"], steps["image_std"]) if steps["do_normalize"] else (0, 1)
            )
            # A pixel p from 0 to 255 becomes (p·factor − mean) / std.
            with np.errstate(all="raise"):
                self.centre = np.broadcast_to(np.asarray(mean, float) / factor, channels)
                self.scale = np.broadcast_to(factor / np.asarray(std, float), channels)
        except (ValueError, TypeError, FloatingPointError) as error:
            raise Refusal(f"'{preprocessor}' does not fit the model: {error}") from error

    def numbers_of(self, classes: NDArray[Any]) -> list[int]:
        """A name is a whole label, one of its parts between commas, or its number."""
        known: dict[str, set[int]] = {}
        labels = {
            int(number): str(name) for number, name in self.names.items() if number.isdecimal()
        }
        for number, label in labels.items():
            for part in label.split(","):
                known.setdefault(folded(part), set()).add(number)
        for label in labels.values():
            known[folded(label)] = set()
        for number, label in labels.items():
            known[folded(label)].add(number)
        numbers = [
            known.get(folded(name), {int(name)} if name.isdecimal() else ()) for name in classes
        ]
        # ImageNet's folders have WordNet's ids for names, and are numbered in their order.
        if len(classes) == len(labels) and not any(numbers):
            return list(range(len(classes)))
        for name, found in zip(classes, numbers, strict=True):
            if len(found) != 1:
                which = f"the labels {sorted(found)}" if found else "none of the labels"
                raise Refusal(
                    f"the class '{name}' matches {which} in the model's id2label; name it after "
                    "one label, or after that label's number"
                )
        return [min(found) for found in numbers]


def folded(name: str) -> str:
    return name.replace("_", " ").strip().casefold()
