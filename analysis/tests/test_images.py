"""Images as users have them, and a vision Transformer on them."""

import json
import shutil

import numpy as np
import pytest
from checkpoints import FAMILIES, assert_agrees_by_block, assert_refused, only_run, planned
from PIL import Image
from sklearn.datasets import load_digits

import depthscope
from depthscope.inputs.helper import Refusal
from depthscope.inputs.images import decode

VIT = FAMILIES / "vit"
SMALL = ["--scheme", "pre-ln", "--depth", 1, "--width", 16]
PIXELS = np.random.default_rng(0).integers(256, size=(30, 6, 6, 3), dtype=np.uint8)
LABELS = np.arange(30) // 10


def saved(folder, save=np.savez, **arrays):
    folder.mkdir(exist_ok=True)
    save(folder / "set.npz", **(arrays or {"images": PIXELS, "labels": LABELS}))
    return folder / "set.npz"


def as_pictures(folder, pixels=PIXELS):
    for number, (image, label) in enumerate(zip(pixels, LABELS, strict=True)):
        (folder / f"class {label}").mkdir(exist_ok=True, parents=True)
        Image.fromarray(image).save(folder / f"class {label}" / f"{number:02}.PNG")
    return folder


def first_batch(command, out, images, *flags):
    with only_run(command, out, *SMALL, "--images", images, "--replay", *flags) as run:
        return run["replay/patches"][0], run["replay/target"][0]


def test_a_checkpoint_agrees_with_transformers(command, tmp_path):
    with only_run(command, tmp_path, "--pretrained", VIT, "--images", VIT / "pictures") as run:
        assert_agrees_by_block(run, json.loads((VIT / "expected.json").read_text()), 2e-5)


def test_a_config_gets_the_classes_of_the_images(command, tmp_path):
    three = json.loads((VIT / "expected.json").read_text())["parameters"][0]
    grey = saved(tmp_path, images=PIXELS[:, :5, :, 0], labels=np.arange(30) % 5)
    assert planned(command, "--config", VIT, "--images", grey)[0]["parameters"] == three + 2 * 17


@pytest.mark.parametrize("pooling", ["class-token", "mean"])
def test_a_model_learns_real_digits(command, tmp_path, pooling):
    digits = load_digits()
    images = saved(tmp_path, images=digits.images, labels=digits.target)
    flags = ["--depth", 2, "--width", 32, "--patch", 4, "--batch", 16, "--steps", 300, "--lr", 3e-3]
    flags += ["--scheme", "pre-ln", "--images", images, "--pooling", pooling]
    with only_run(command, tmp_path / "out", *flags) as run:
        assert run.attrs["baseline_loss"] == pytest.approx(np.log(10), abs=1e-3)
        assert run.attrs["seq"] == 4 + (pooling == "class-token")
        assert run.attrs["eval_accuracy"] > 0.85 > 0.4 > run["probe_accuracy"][0]
    assert depthscope.load(tmp_path / "out").groups["diagnosis"][0] == "healthy"
    assert "accuracy" in command("compare", tmp_path / "out").stdout


def test_a_patch_is_a_standardised_square_of_its_image(command, tmp_path):
    patches, targets = first_batch(command, tmp_path / "out", saved(tmp_path), "--patch", 3)
    standard = (PIXELS - PIXELS.mean((0, 1, 2))) / PIXELS.std((0, 1, 2))
    want = standard.reshape(30, 2, 3, 2, 3, 3).transpose(0, 1, 3, 5, 2, 4).reshape(30, 4, 27)
    for image, target in zip(patches, targets, strict=True):
        errors = np.abs(want - image[1:]).max((1, 2))
        assert errors.min() < 1e-5
        assert list(target) == [LABELS[errors.argmin()], -1, -1, -1, -1]
        assert not image[0].any()


def test_every_form_of_a_set_gives_the_same_batch(command, tmp_path):
    folder = as_pictures(tmp_path / "pictures")
    for clutter in (".DS_Store", "README.txt", "class 1/Thumbs.db", "class 1/._03.PNG"):
        (folder / clutter).write_text("no picture")
    forms = [
        saved(tmp_path / "plain"),
        saved(tmp_path / "keras", np.savez_compressed, x_train=PIXELS, y_train=LABELS[:, None]),
        saved(tmp_path / "torch", X=PIXELS.transpose(0, 3, 1, 2) / 255, y=LABELS.astype(float)),
        saved(tmp_path / "named", images=PIXELS.astype(">u2"), labels=np.array([*"abc"])[LABELS]),
        folder,
    ]
    batches = [first_batch(command, tmp_path / str(i), form) for i, form in enumerate(forms)]
    for patches, targets in batches[1:]:
        np.testing.assert_allclose(patches, batches[0][0], atol=1e-5)
        np.testing.assert_array_equal(targets, batches[0][1])


def test_pictures_of_16_bits_are_scaled_and_not_clipped(command, tmp_path):
    grey = PIXELS[..., 0]
    deep = first_batch(command, tmp_path / "a", as_pictures(tmp_path / "16", grey * np.uint16(257)))
    usual = first_batch(command, tmp_path / "b", as_pictures(tmp_path / "8", grey))
    np.testing.assert_array_equal(deep[0], usual[0])


def test_held_out_images_are_never_trained_on_and_cover_the_classes(command, tmp_path):
    numbers = np.arange(300)
    images = saved(tmp_path, images=numbers.reshape(300, 1, 1), labels=numbers % 10)
    flags = [*SMALL, "--images", images, "--batch", 30, "--steps", 150, "--replay"]
    with only_run(command, tmp_path / "out", *flags) as run:
        trained, held_out = (
            set(run[f"replay/{n}"][..., 1, 0].flat) for n in ("patches", "probe_patches")
        )
        assert (len(trained), len(held_out), len(trained | held_out)) == (270, 30, 300)
        assert len(set(run["replay/probe_target"][:, 0])) > 6


def test_a_run_is_named_by_its_images_and_notices_a_change(command, tmp_path):
    def name_of(images):
        return planned(command, *SMALL, "--images", images)[0]["run"]

    folder = as_pictures(tmp_path / "one")
    first = name_of(folder)
    assert name_of(folder) == name_of(shutil.copytree(folder, tmp_path / "two")) == first
    Image.fromarray(PIXELS[1]).save(folder / "class 0" / "00.PNG")
    assert name_of(folder) != first


def test_each_option_of_images_makes_another_run(command, tmp_path):
    flags = ["--image-size", "4,6", "--channels", "1,3", "--patch", "1,2"]
    flags += ["--pooling", "mean,class-token", "--images", saved(tmp_path)]
    assert len({run["run"] for run in planned(command, *SMALL, *flags)}) == 16
    assert len(planned(command, *SMALL, "--seq", "8,16", "--images", saved(tmp_path))) == 1


def test_images_are_not_read_for_another_task(command, tmp_path):
    with only_run(command, tmp_path, *SMALL, "--images", VIT / "pictures", "--task", "zipf") as run:
        assert (run.attrs["images"], run.attrs["arch"]) == (b"", b"decoder")


def test_threads_and_micro_batches_do_not_change_a_run(command, tmp_path):
    flags = [*SMALL, "--images", saved(tmp_path), "--pooling", "mean", "--steps", 20, "--batch", 2]
    results = []
    for more in (["--threads", 1], ["--threads", 3], ["--accumulate", 2]):
        with only_run(command, tmp_path / str(more[1]), *flags, *more) as run:
            results.append([run.attrs["eval_loss"], run.attrs["eval_accuracy"]])
    assert results[0] == results[1] == pytest.approx(results[2], rel=1e-5)


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"labels": LABELS[1:]}, "30 images need one label each, but labels has the shape (29,)"),
        ({"labels": np.eye(3)[LABELS]}, "one-hot"),
        ({"labels": LABELS - 1}, "labels[0] is -1"),
        ({"labels": LABELS / 2}, "labels[10] is 0.5"),
        ({"labels": 0 * LABELS}, "of one class"),
        ({"labels": LABELS.astype(object)}, "plain arrays"),
        ({"images": PIXELS.reshape(30, -1)}, "images has the shape (30, 108)"),
        ({"images": PIXELS[:, :5]}, "are 5 by 6 pixels; give --image-size"),
        ({"images": np.where(PIXELS[0, 0, 0, 0] == PIXELS, np.nan, 1)}, "images[0] has a pixel"),
        ({"images": np.asfortranarray(PIXELS)}, "ascontiguousarray"),
        ({"images": PIXELS[8:12], "labels": LABELS[8:12]}, "has 4 images, but training needs 10"),
    ],
)
def test_arrays_that_do_not_fit_are_refused_by_name(command, tmp_path, arrays, said):
    images = saved(tmp_path, **{"images": PIXELS, "labels": LABELS} | arrays)
    assert_refused(command("plan", *SMALL, "--images", images, "--steps", 1), "--images", said)


def test_a_damaged_archive_is_refused_or_gives_the_same_images(tmp_path):
    def digest_of(content):
        (tmp_path / "set.npz").write_bytes(content)
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        described = decode(str(tmp_path / "set.npz"), str(tmp_path / "cache/a"), "0", "0", "", "")
        return json.loads(described)["digest"]

    random, refused = np.random.default_rng(1), 0
    for save in (np.savez, np.savez_compressed):
        whole = saved(tmp_path, save).read_bytes()
        want = digest_of(whole)
        for place in [*range(0, 190, 2), *range(-130, 0), *random.integers(len(whole), size=40)]:
            content = bytearray(whole)
            content[place] ^= random.integers(1, 256)
            try:
                assert digest_of(content) == want
            except Refusal:
                refused += 1
    assert refused > 200


def test_folders_that_do_not_fit_are_refused_by_name(command, tmp_path):
    def refuses(*said, flags=SMALL):
        assert_refused(command("plan", *flags, "--images", folder), *said)

    folder = as_pictures(tmp_path / "train")
    (folder / "class 0").rename(folder / "dog")
    refuses("the class 'class 1' matches none of the labels", flags=["--pretrained", VIT])
    refuses("--patch is 4", "is 6", flags=[*SMALL, "--patch", 4])
    refuses("--arch encoder", flags=[*SMALL, "--arch", "decoder"])
    refuses("is a model of text", flags=["--pretrained", FAMILIES / "bert"])
    Image.new("RGB", (8, 7)).save(folder / "class 2" / "odd.jpg")
    refuses("'class 2/odd.jpg' is 7 by 8 pixels", "--image-size")
    assert planned(command, *SMALL, "--images", folder, "--image-size", 4)
    (folder / "class 2" / "odd.jpg").write_text("no picture")
    refuses("'class 2/odd.jpg' cannot be read")
    (folder / "empty").mkdir()
    refuses("the class 'empty' has no pictures")
    folder = tmp_path
    refuses("'train' holds folders, so it is no class")
    assert_refused(command("plan", "--config", VIT), "needs --images")


def test_a_pretrained_model_refuses_pixels_of_an_unknown_range(command, tmp_path):
    flags = ["--pretrained", VIT, "--images"]
    normalised = saved(tmp_path, images=PIXELS / 128 - 1, labels=LABELS)
    assert_refused(command("plan", *flags, normalised), "as uint8 or from 0 to 1")
    losses = []
    for name, pixels in (("bytes", PIXELS), ("shares", PIXELS / 255)):
        images = saved(tmp_path, images=pixels, labels=LABELS)
        with only_run(command, tmp_path / name, *flags, images) as run:
            losses.append(run["loss"][0])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
