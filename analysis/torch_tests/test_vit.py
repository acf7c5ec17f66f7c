"""A released vision Transformer, from its pictures on, against transformers."""

import os
import subprocess

import h5py
import matplotlib.cbook
import pytest
from checkpoints import assert_agrees_by_block
from PIL import Image
from vit import expected

RELEASED = "google/vit-base-patch16-224"


@pytest.mark.skipif(os.environ.get("HF_HUB_OFFLINE") == "1", reason="it downloads the model")
def test_the_released_vit_agrees_with_transformers_in_every_block(tmp_path):
    photo = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg"))
    pictures = {652: tmp_path / "in/military uniform/a.jpg", 457: tmp_path / "in/bow tie/b.png"}
    for path, picture in zip(
        pictures.values(), (photo, photo.crop((150, 330, 380, 500))), strict=True
    ):
        path.parent.mkdir(parents=True)
        picture.save(path)
    flags = ["--pretrained", RELEASED, "--images", tmp_path / "in", "--batch", 3, "--replay"]
    subprocess.run(
        [os.environ["DEPTHSCOPE_EXECUTABLE"], "run", *map(str, flags), "--out", tmp_path / "out"],
        env=os.environ | {"DEPTHSCOPE_CACHE": str(tmp_path / "cache")},
        check=True,
    )
    with h5py.File(next((tmp_path / "out").glob("*.h5"))) as run:
        labels = run["replay/target"][0, :, 0].tolist()
        assert set(labels) == set(pictures)
        assert_agrees_by_block(run, expected(RELEASED, pictures, labels), 1e-4)
