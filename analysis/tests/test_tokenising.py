"""Tokenizers, and the cache of what they make."""

import json
import os
import sys

import numpy as np
import pytest
from checkpoints import (
    FAMILIES,
    NO_PYTHON,
    TOKENS,
    WORDS,
    assert_refused,
    copy_of,
    only_run,
    write_tokenizer,
)

from depthscope.inputs import corpus, tokenising
from depthscope.inputs.helper import Refusal

TEXT = "a b c d e\nf g h i j\n" * 60
ONE_BLOCK = ["--scheme", "pre-ln", "--depth", 1]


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
    (model / "vocab.json").unlink()
    assert_refused(command("plan", "--pretrained", model, *TOKENS), "--mask-token")
    tokens, targets = batch("given", *TOKENS, "--mask-token", 9)
    assert set(tokens[targets >= 0]) == {9}
    (model / "vocab.txt").write_text("\n".join(WORDS), encoding="utf-8-sig", newline="\r\n")
    tokens, targets = batch("listed", *TOKENS)
    assert set(tokens[targets >= 0]) == {4}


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


def tokenised(folder, text, **description):
    """The ids and the special tokens, with these parts of the tokenizer replaced."""
    file = write_tokenizer(folder) / "tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | description))
    (folder / "text.txt").write_text(text)
    out = folder / "cache" / "ids.bin"
    facts = json.loads(tokenising.tokenise(str(file), str(folder / "text.txt"), str(out)))
    return list(np.fromfile(out, np.int32)), facts


def test_cuts_add_no_token_and_dropout_is_off(tmp_path, monkeypatch):
    """Like LLaMA 2's, this tokenizer marks the start of every text."""
    vocab = {word: n for n, word in enumerate([*WORDS, "▁", "\n", "▁a", "▁ab"])}
    marks = [{"type": "Prepend", "prepend": "▁"}]
    marks += [{"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    description = {
        "normalizer": {"type": "Sequence", "normalizers": marks},
        "pre_tokenizer": None,
        "model": {"type": "BPE", "vocab": vocab, "merges": ["▁ a", "▁a b"], "dropout": 0.5},
    }
    monkeypatch.setattr(corpus, "CHUNK", 13)
    ids, _ = tokenised(tmp_path, "ab c  a\nd " * 40, **description)
    assert ids == [vocab[t] for t in ["▁ab", "▁", "c", "▁", "▁a", "\n", "d"] * 40 + ["▁"]]


def test_special_tokens_are_found_without_the_letter_a(tmp_path):
    vocab = {word: n for n, word in enumerate([*WORDS[:5], *"ACGT"])}
    _, facts = tokenised(tmp_path, "ACGT", model={"type": "BPE", "vocab": vocab, "merges": []})
    assert (facts["prefix"], facts["suffix"]) == ([2], [3])
    words = {"type": "WordLevel", "vocab": vocab, "unk_token": "absent"}
    assert tokenised(tmp_path, "A C", model=words)[0] == [5, 6]
    with pytest.raises(Refusal, match="cannot encode"):
        tokenised(tmp_path, "A X", model=words)
    assert [file.name for file in (tmp_path / "cache").iterdir()] == ["ids.bin"]


@pytest.fixture
def text_flags(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return [*ONE_BLOCK, "--data", tmp_path / "text.txt", "--tokenizer", write_tokenizer(tmp_path)]


def test_a_damaged_cache_is_rebuilt_and_tidied(command, tmp_path, text_flags):
    cache = {"DEPTHSCOPE_CACHE": str(tmp_path / "cache")}
    assert command("plan", *text_flags, **cache).returncode == 0
    (ids,) = (tmp_path / "cache" / "tokens").iterdir()
    sound = ids.read_bytes()
    ids.write_bytes(sound[: len(sound) // 2] + bytes(len(sound) // 2))
    ids.with_name(".killed.tmp").touch()
    assert command("plan", *text_flags, **cache).returncode == 0
    assert list(ids.parent.iterdir()) == [ids] and ids.read_bytes() == sound


def test_a_text_that_changes_while_it_is_tokenised_is_not_cached(command, tmp_path, text_flags):
    cache = {"DEPTHSCOPE_CACHE": str(tmp_path / "cache")}
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho j >> "{text_flags[5]}"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    done = command("plan", *text_flags, **cache, DEPTHSCOPE_PYTHON=str(python))
    assert_refused(done, "text.txt", "changed while")
    assert os.listdir(tmp_path / "cache" / "tokens") == []


def test_a_cache_that_cannot_be_written_is_blamed(command, tmp_path, text_flags):
    done = command("plan", *text_flags, DEPTHSCOPE_CACHE=str(tmp_path / "text.txt" / "cache"))
    assert_refused(done, "cannot write to the cache", "DEPTHSCOPE_CACHE")
