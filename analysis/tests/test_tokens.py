"""Token files and corpora, as other programs write them."""

import csv
import json
import shutil
import struct

import numpy as np
import pandas as pd
import pytest
from checkpoints import FAMILIES, assert_refused, only_run, planned

ONE_BLOCK = ["--scheme", "pre-ln", "--depth", 1]
DOCUMENTS = [f'Это "text", number {n}\nand its second line' for n in range(40)]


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


def llm_c_shard(ids, magic, dtype):
    return np.pad(np.int32([magic, 1, len(ids)]), (0, 253)).tobytes() + ids.astype(dtype).tobytes()


@pytest.mark.parametrize("vocab", [4, 300, 50257, 151936])
def test_the_type_of_bare_ids_is_found(command, tmp_path, vocab):
    ids = np.random.default_rng(0).integers(vocab, size=2000)
    np.save(tmp_path / "ids.npy", ids)
    files = {"32.bin": ids.astype("<u4").tobytes(), "64.bin": ids.astype("<i8").tobytes()}
    files["llm32.bin"] = llm_c_shard(ids, 20240801, "<u4")
    if vocab < 1 << 16:
        files["16.bin"] = ids.astype("<u2").tobytes()
        files["llm16.bin"] = llm_c_shard(ids, 20240520, "<u2")
    if vocab < 1 << 8:
        files["indexed.bin"] = ids.astype("u1").tobytes()
        (tmp_path / "indexed.idx").write_bytes(b"MMIDIDX\0\0" + struct.pack("<QB", 1, 1))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards" / "a.bin").write_bytes(llm_c_shard(ids[:777], 20240801, "<u4"))
    (tmp_path / "shards" / "meta.pkl").write_bytes(b"other")
    np.save(tmp_path / "shards" / "b.npy", ids[777:])
    paths = ",".join(str(tmp_path / name) for name in ["ids.npy", "shards", *files])
    assert len(planned(command, *ONE_BLOCK, "--tokens", paths)) == 1


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("text.bin", b"plain words\n" * 99, "holds text"),
        ("torch.bin", b"PK\3\4" + bytes(999), "torch.save"),
        ("cut.bin", llm_c_shard(np.arange(999), 20240520, "<u2")[:-2], "cut short"),
        ("odd.bin", np.arange(999, dtype="<u4").tobytes()[:-2], "32-bit"),
        ("big.bin", np.arange(999, dtype=">u4").tobytes(), "little-endian"),
        ("ids.idx", b"MMIDIDX\0\0", "give the .bin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_holds_no_ids_is_refused(command, tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    assert_refused(command("plan", *ONE_BLOCK, "--tokens", tmp_path / name), name, said)


def losses(command, out, *flags):
    with only_run(command, out, *ONE_BLOCK, "--steps", 2, *flags) as run:
        return [*run["loss"], run.attrs["baseline_loss"]]


def test_bare_ids_under_the_name_of_an_array_need_their_type(command, tmp_path):
    np.load(FAMILIES / "tokens.npy").astype("<u2").tofile(tmp_path / "olmo.npy")
    flags = ["--tokens", tmp_path / "olmo.npy"]
    assert_refused(command("plan", *flags), "--token-type uint16")
    want = losses(command, tmp_path / "want", "--tokens", FAMILIES / "tokens.npy")
    assert losses(command, tmp_path / "got", *flags, "--token-type", "uint16") == want


def test_padding_is_left_out_of_rows(command, tmp_path):
    random = np.random.default_rng(0)
    rows = [np.r_[5, random.integers(0, 30, random.integers(40)), 7] for _ in range(900)]
    np.save(tmp_path / "joined.npy", np.concatenate(rows))
    padded = [
        np.pad(row, (64 - len(row), 0) if n % 3 == 2 else (0, 64 - len(row)))
        for n, row in enumerate(rows)
    ]
    np.save(tmp_path / "padded.npy", padded)
    flags = ["--pad-token", 0, "--tokens"]
    want = losses(command, tmp_path / "want", *flags, tmp_path / "joined.npy")
    assert losses(command, tmp_path / "got", *flags, tmp_path / "padded.npy") == want
    assert "give --pad-token 0" in command("plan", "--tokens", tmp_path / "padded.npy").stderr


def test_a_run_of_format_2_that_read_padding_is_not_complete(command, tmp_path):
    shutil.copytree(FAMILIES.parents[1] / "fixtures" / "format-2-tokens", tmp_path / "old")
    np.save(tmp_path / "rows.npy", np.tile([1, 2, 3, 0], (50, 1)))
    flags = [*ONE_BLOCK, "--width", 2, "--seq", 2, "--stats", "basic", "--out", tmp_path / "old"]
    runs = planned(command, *flags, "--tokens", tmp_path / "rows.npy", "--pad-token=-1,0")
    assert [run["status"] for run in runs] == ["complete", "outdated"]


def test_documents_give_the_run_of_their_text(command, tmp_path):
    (tmp_path / "plain.txt").write_text("".join(text + "\n" for text in DOCUMENTS))
    want = losses(command, tmp_path / "want", "--data", tmp_path / "plain.txt")
    lines = [json.dumps({"id": 1, "text": text}) + "\n\n" for text in DOCUMENTS]
    (tmp_path / "a.JSONL").write_text("".join(lines), encoding="utf-8-sig", newline="\r\n")
    rows = [("Text", "id"), *((text, 1) for text in DOCUMENTS)]
    delimiters = {"comma.csv": ",", "semicolon.csv": ";", "tab.csv": "\t", "a.tsv": "\t"}
    for name, delimiter in delimiters.items():
        with (tmp_path / name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    pd.DataFrame({"body": [*DOCUMENTS, None]}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / ".hidden").write_bytes(b"\0")
    for number, text in enumerate(DOCUMENTS):
        (tmp_path / "folder" / f"{number:02}.txt").write_text(text)
    for name in ("a.JSONL", *delimiters, "a.parquet", "folder"):
        flags = ["--text-field", "body"] if name == "a.parquet" else []
        assert losses(command, tmp_path / f"{name}-out", "--data", tmp_path / name, *flags) == want


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2 of 'a.jsonl' must be"),
        ("a.jsonl", '{"body": "a"}', "only 'body'; name one with --text-field"),
        ("a.jsonl", '{"text": [1]}', "has no text"),
        ("a.csv", "text,id\na,b,c", "line 2 of 'a.csv' has 3 fields"),
        ("a.parquet", "no table", "cannot be read as Parquet"),
    ],
)
def test_a_bad_table_is_refused(command, tmp_path, name, content, said):
    (tmp_path / name).write_text(content)
    assert_refused(command("plan", "--data", tmp_path / name), said)


def test_a_pattern_and_a_mixed_folder_are_named(command, tmp_path):
    files = [tmp_path / name for name in ("a.txt", "b.txt", "c.jsonl")]
    for file in files:
        file.write_text("text")
    assert_refused(command("plan", "--data", *files[:2]), "give their folder")
    assert_refused(command("plan", "--data", tmp_path), "c.jsonl", "a.txt")


def test_each_field_is_a_run_of_its_own(command, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "a" * 400, "body": "b" * 400}))
    flags = [*ONE_BLOCK, "--data", tmp_path / "a.jsonl", "--text-field", "text,body"]
    assert len(planned(command, *flags)) == 2
