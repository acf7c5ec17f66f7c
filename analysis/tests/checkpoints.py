"""The stored tiny checkpoints, and ways to change a copy of one."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np

FAMILIES = Path(__file__).resolve().parents[2] / "tests" / "reference" / "families"
TOKENS = ["--tokens", FAMILIES / "tokens.npy"]
NO_PYTHON = {"DEPTHSCOPE_PYTHON": "/no/python"}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghij"]


def copy_of(name, folder, **config):
    """With these keys added to its config."""
    copy = Path(shutil.copytree(FAMILIES / name, folder / name))
    file = copy / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    return copy


def write_tokenizer(folder):
    """Like BERT's, and saved with truncation on, as many are."""
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocab = {word: number for number, word in enumerate(WORDS)}
    description = {
        "version": "1.0",
        "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [
            {"id": number, "content": word, "special": True, **plain}
            for number, word in enumerate(WORDS[:5])
        ],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return folder


def read_tensors(file):
    """Each as its dtype, its shape and its bytes."""
    content = file.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    return {
        name: (entry["dtype"], entry["shape"], content[start:][slice(*entry["data_offsets"])])
        for name, entry in header.items()
        if name != "__metadata__"
    }


def write_tensors(file, tensors):
    header, data = {}, b""
    for name, (dtype, shape, values) in tensors.items():
        offsets = [len(data), len(data) + len(values)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)


def planned(command, *flags, **environment):
    done = command("plan", *flags, "--format", "json", **environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["runs"]


def only_run(command, out, *flags, **environment):
    done = command("run", *flags, "--out", out, "--quiet", **environment)
    assert done.returncode == 0, done.stderr
    (path,) = out.glob("*.h5")
    return h5py.File(path)


def by_block(run, name):
    sublayers = run[name][0].reshape(-1, 2)
    return np.linalg.norm(sublayers, axis=1) if name == "param_grad_norm" else sublayers[:, -1]


def assert_agrees_by_block(run, expected, tolerance):
    assert [run.attrs["parameters"]] == expected.pop("parameters")
    for name, want in expected.items():
        got = by_block(run, name) if run[name].ndim == 2 else run[name][:1]
        np.testing.assert_allclose(got, want, tolerance, err_msg=name)


def assert_refused(done, *parts):
    """Notes may come before the one line of the error."""
    lines = [line for line in done.stderr.splitlines() if "has dropout" not in line]
    assert (done.returncode, len(lines)) == (2, 1), done.stderr
    assert all(part in lines[0] for part in parts), lines[0]
