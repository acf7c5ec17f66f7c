"""Token files, tokenizers, and downloads from a hub that the test serves itself."""

import hashlib
import io
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from checkpoints import FAMILIES, TOKENS, assert_refused, copy_of, only_run, planned

from depthscope import hub

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghij"]
TEXT = "a b c d e\nf g h i j\n" * 60
NO_PYTHON = {"DEPTHSCOPE_PYTHON": "/no/python"}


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


def test_every_kind_of_token_file_gives_the_same_run(command, tmp_path):
    ids = np.load(FAMILIES / "tokens.npy")
    ids.astype(np.uint16).tofile(tmp_path / "train.BIN")
    np.save(tmp_path / "wide.npy", ids.astype(np.int64).reshape(8, -1))
    flags = ["--scheme", "pre-ln", "--depth", 1, "--tokens"]
    files = [FAMILIES / "tokens.npy", tmp_path / "train.BIN", tmp_path / "wide.npy"]
    assert len({planned(command, *flags, file)[0]["run"] for file in files}) == 1
    with only_run(command, tmp_path / "out", *flags, files[1], "--replay") as run:
        assert run.attrs["vocab"] == 24
        shares = np.bincount(ids[1:720]) / 719
        assert run.attrs["baseline_loss"] == pytest.approx(-(shares * np.log(shares)).sum())
        for prefix, part in (("", ids[:720]), ("probe_", ids[720:])):
            tokens, targets = (
                run[f"replay/{prefix}{n}"][()].reshape(8, -1) for n in ("input", "target")
            )
            for window in np.c_[tokens[:, 0], targets]:
                assert window.astype(np.uint8).tobytes() in part.tobytes()


def test_a_masked_model_gets_its_special_tokens(command, tmp_path):
    model = write_tokenizer(copy_of("bert", tmp_path))
    (tmp_path / "clean.txt").write_text(TEXT)
    (tmp_path / "windows.txt").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")

    def batch(out, *data, **environment):
        flags = ["--pretrained", model, *data, "--replay"]
        with only_run(command, tmp_path / out, *flags, **environment) as run:
            return run["replay/input"][0], run["replay/target"][0]

    tokens, targets = batch("first", "--data", tmp_path / "clean.txt")
    assert (tokens[:, 0] == 2).all() and (tokens[:, -1] == 3).all()
    assert ((tokens == 4) == (targets >= 0)).all()
    words = np.where(targets >= 0, targets, tokens)[:, 1:-1]
    assert (np.diff(words) % 10 == 1).all()
    assert (batch("cached", "--data", tmp_path / "clean.txt", **NO_PYTHON)[0] == tokens).all()
    assert (batch("windows", "--data", tmp_path / "windows.txt")[0] == tokens).all()

    tokens, targets = batch("ids", *TOKENS, **NO_PYTHON)
    assert set(tokens[targets >= 0]) == {4}
    (model / "tokenizer.json").unlink()
    tokens, targets = batch("no-tokenizer", *TOKENS)
    assert set(tokens[targets >= 0]) == {23}


def test_a_decoder_starts_with_the_special_token_and_does_not_end_with_one(command, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    flags = ["--scheme", "pre-ln", "--depth", 1, "--data", tmp_path / "text.txt", "--replay"]
    with only_run(command, tmp_path / "o", *flags, "--tokenizer", write_tokenizer(tmp_path)) as run:
        assert run.attrs["vocab"] == len(WORDS)
        assert set(run["replay/input"][0, :, 0]) == {2}
        assert run["replay/target"][()].min() >= 5


def test_text_that_cannot_be_tokenised(command, tmp_path):
    text = tmp_path / "latin.txt"
    text.write_text("café " + TEXT, encoding="latin-1")
    flags = ["plan", "--data", text, "--tokenizer"]
    assert_refused(command(*flags, write_tokenizer(tmp_path)), "latin.txt", "UTF-8")
    assert_refused(command(*flags, tmp_path, **NO_PYTHON), "needs the Python package")
    assert_refused(command(*flags, FAMILIES / "bert" / "config.json"), "is not a tokenizer")


def test_a_long_text_is_cut_between_words(monkeypatch):
    monkeypatch.setattr(hub, "PIECE", 13)
    text = "one two,  three\n\nfour five six " * 9
    pieces = list(hub.pieces(io.StringIO(text)))
    assert "".join(pieces) == text and len(pieces) > 9
    assert all(piece[-1].isalpha() for piece in pieces[:-1])
    assert all(piece[0] == " " and piece[1].isalpha() for piece in pieces[1:])


class TinyHub(BaseHTTPRequestHandler):
    """Serves the stored checkpoints as tiny/NAME."""

    def do_HEAD(self):
        parts = self.path.split("/")
        folder = FAMILIES / parts[2]
        file = folder / parts[-1]
        content = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound" if folder.is_dir() else "RepoNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


def hub_at(port, home):
    address = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1"}
    return address | {"HF_HUB_CACHE": str(home), "HF_HOME": str(home), "HF_HUB_OFFLINE": "0"}


def test_a_hub_id_is_downloaded_once(command, tmp_path):
    flags = ["--pretrained", "tiny/llama", *TOKENS]
    with ThreadingHTTPServer(("127.0.0.1", 0), TinyHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = hub_at(server.server_port, tmp_path)
        runs = planned(command, *flags, **environment)
        assert_refused(command("plan", "--config", "tiny/absent", **environment), "no such model")
        server.shutdown()
    assert runs[0]["run"] == planned(command, "--pretrained", FAMILIES / "llama", *TOKENS)[0]["run"]
    assert planned(command, *flags, **environment, **NO_PYTHON)[0]["run"] == runs[0]["run"]


def test_no_network(command, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = hub_at(closed.getsockname()[1], tmp_path)
        assert_refused(
            command("plan", "--config", "tiny/llama", **environment), "cannot be reached"
        )
