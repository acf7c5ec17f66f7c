"""What transformers computes on a run's images: python tests/reference/vit.py build/depthscope

As a program, it makes families/vit: a tiny checkpoint, a picture of each of its classes, and the
values that analysis/tests/test_images.py compares with.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
import transformers
from PIL import Image

FOLDER = Path(__file__).parent / "families" / "vit"


def expected(
    checkpoint: str, pictures: dict[int, Path], labels: list[int]
) -> dict[str, list[float]]:
    """Of a batch that has the picture of each of these labels. Most have a value for each block."""
    model = transformers.AutoModelForImageClassification.from_pretrained(
        checkpoint, dtype=torch.float64, attn_implementation="eager"
    )
    processor = transformers.ViTImageProcessorPil.from_pretrained(checkpoint)
    images = [Image.open(pictures[label]).convert("RGB") for label in labels]
    pixels = processor(images, return_tensors="pt")["pixel_values"].double()
    blocks = [module for module in model.modules() if type(module).__name__ == "ViTLayer"]
    streams = []
    for block in blocks:
        block.register_forward_hook(lambda _block, _input, output: streams.append(output))
    logits = model(pixels).logits
    for stream in streams:
        stream.retain_grad()
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(labels))
    loss.backward()

    def gradient_norm(module: torch.nn.Module) -> float:
        return torch.cat([weights.grad.flatten() for weights in module.parameters()]).norm().item()

    return {
        "parameters": [model.num_parameters()],
        "loss": [loss.item()],
        "grad_norm": [gradient_norm(model)],
        "probe_accuracy": [float(np.mean(logits.argmax(1).numpy() == labels))],
        "output_max_logit": [logits.max().item()],
        "stream_variance": [stream.var(correction=0).item() for stream in streams],
        "stream_grad_norm": [stream.grad.norm().item() for stream in streams],
        "param_grad_norm": [gradient_norm(block) for block in blocks],
    }


def main(command: str) -> None:
    torch.manual_seed(0)
    names = {0: "tabby, tabby cat", 1: "dog", 2: "sea lion"}
    sizes = {"num_hidden_layers": 2, "hidden_size": 16, "intermediate_size": 12}
    config = transformers.ViTConfig(
        **sizes, num_attention_heads=2, image_size=6, patch_size=2, id2label=names
    )
    model = transformers.ViTForImageClassification(config)
    for weights in model.parameters():  # so that no gain is 1, and no bias 0
        weights.data += 0.3 * torch.randn_like(weights)
    model.save_pretrained(FOLDER)
    transformers.ViTImageProcessorPil(
        size={"height": 6, "width": 6},
        image_mean=[0.4, 0.5, 0.6],
        image_std=[0.2, 0.3, 0.4],
        resample=Image.Resampling.NEAREST,  # The other filters round differently between versions.
    ).save_pretrained(FOLDER)
    pictures = {}
    for label, name in enumerate(["tabby", "Dog", "sea_lion"]):
        pictures[label] = FOLDER / "pictures" / name / "0.png"
        pictures[label].parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(label).integers(256, size=(9, 7 + label, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(pictures[label])
    with tempfile.TemporaryDirectory() as out:
        flags = ["--pretrained", FOLDER, "--images", FOLDER / "pictures", "--replay", "--out", out]
        subprocess.run([command, "run", *map(str, flags)], check=True)
        with h5py.File(next(Path(out).glob("*.h5"))) as run:
            labels = run["replay/target"][0, :, 0].tolist()
    (FOLDER / "expected.json").write_text(
        json.dumps(expected(str(FOLDER), pictures, labels)) + "\n"
    )


if __name__ == "__main__":
    main(sys.argv[1])
