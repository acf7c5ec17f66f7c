"""Downloads and tokenises for the `depthscope` command, which reads what this prints.

The command runs this file by itself, so that it need not wait for the plotting libraries.
"""

import json
import logging
import os
import re
import sys
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from huggingface_hub import constants, errors, hf_hub_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from tokenizers import Tokenizer

PIECE = 1 << 18  # characters that are tokenised at a time
SHARD_INDEX = "model.safetensors.index.json"

# Tokenizers start a new token at a single space between two words, so a cut there changes none.
_UP_TO_LAST_WORD = re.compile(r".*\w(?= \w)", re.DOTALL)


class Refusal(Exception):
    """What the user has to put right."""


def download(need: str, model: str) -> Path:
    """Returns the folder that has the model's config, weights or tokenizer."""
    repository, _, revision = model.partition("@")

    def fetch(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(repository, name, revision=revision or None))
        except errors.LocalEntryNotFoundError as error:
            raise Refusal(
                f"there is no such folder here, and {constants.ENDPOINT} cannot be reached or "
                f"refuses {name}; check the network, or give a folder"
            ) from error
        except errors.EntryNotFoundError:
            return None
        except errors.GatedRepoError as error:
            raise Refusal("it is gated; accept its licence, and set HF_TOKEN") from error
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            raise Refusal(
                "there is no such folder here, and the hub has no such model or revision, or "
                "keeps it private"
            ) from error

    def require(name: str) -> Path:
        if (path := fetch(name)) is None:
            raise Refusal(f"it has no {name}")
        return path

    if need == "tokenizer":
        return (fetch("tokenizer.json") or require("config.json")).parent
    folder = require("config.json").parent
    revision = folder.name  # the commit, so that all files are of one version
    if need == "weights" and fetch("model.safetensors") is None:
        if (index := fetch(SHARD_INDEX)) is None:
            raise Refusal("it has no safetensors, and pickled weights are never loaded")
        for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
            require(shard)
    return folder


def pieces(text: TextIO) -> Iterator[str]:
    rest = ""
    while more := text.read(PIECE):
        rest += more
        whole_words = _UP_TO_LAST_WORD.match(rest)
        cut = whole_words.end() if whole_words else len(rest)
        yield rest[:cut]
        rest = rest[cut:]
    yield rest


def load_tokenizer(file: str) -> Any:
    """One that neither cuts nor pads. From version 1 of the library on, it has to be compiled."""
    try:
        description = json.loads(Path(file).read_bytes()) | {"truncation": None, "padding": None}
        tokenizer = Tokenizer.from_str(json.dumps(description))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # the library has no class of its own
        raise Refusal(f"'{file}' is not a tokenizer: {error}") from error


def special_tokens(tokenizer: Any) -> dict[str, int | list[int]]:
    """What the tokenizer puts around a sequence, and the size of its vocabulary."""
    framed = tokenizer.encode("a").ids
    text = tokenizer.encode("a", add_special_tokens=False).ids
    start = max(at for at in range(len(framed) + 1) if framed[at : at + len(text)] == text)
    return {
        "prefix": framed[:start],
        "suffix": framed[start + len(text) :],
        "vocab": max(tokenizer.get_vocab().values()) + 1,
    }


def tokenise(tokenizer_file: str, text_file: str, out: Path) -> str:
    """Writes the text's ids as a .npy file, a piece at a time, and returns special_tokens()."""
    tokenizer = load_tokenizer(tokenizer_file)
    out.parent.mkdir(parents=True, exist_ok=True)
    temporary = out.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(text_file, encoding="utf-8-sig") as text, temporary.open("wb") as file:
            # NumPy leaves room in a header for the length to grow.
            header = {"descr": "<i4", "fortran_order": False, "shape": (0,)}
            np.lib.format.write_array_header_1_0(file, header)
            count = 0
            for piece in pieces(text):
                ids = tokenizer.encode(piece, add_special_tokens=False).ids
                file.write(np.array(ids, "<i4").tobytes())
                count += len(ids)
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header | {"shape": (count,)})
        temporary.replace(out)
    except UnicodeDecodeError as error:
        raise Refusal(f"a tokenizer needs UTF-8, and this has an {error.reason}") from error
    finally:
        temporary.unlink(missing_ok=True)
    return json.dumps(special_tokens(tokenizer))


def main(argv: Sequence[str]) -> int:
    """`download NEED MODEL` or `tokenise TOKENIZER TEXT OUT`. A failure prints its cause."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        if argv[0] == "download":
            answer = str(download(argv[1], argv[2]).absolute())
        else:
            answer = tokenise(argv[1], argv[2], Path(argv[3]))
    except (Refusal, OSError) as error:
        print(" ".join(str(error).split()))
        return 2
    except KeyboardInterrupt:
        return 130
    sys.stdout.buffer.write(os.fsencode(answer))
    return 0
