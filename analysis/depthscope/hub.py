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
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import disable_progress_bars
from tokenizers import Tokenizer

PIECE = 1 << 18  # characters that are tokenised at a time
SHARD_INDEX = "model.safetensors.index.json"

# Tokenizers start a new token at a single space between two words, so a cut there changes none.
_UP_TO_LAST_WORD = re.compile(r".*\w(?= \w)", re.DOTALL)


class Refusal(Exception):
    """What the user has to put right."""


class Absent(Refusal):
    """The hub says that the model has no such file."""


def hub_answers(repository: str) -> bool:
    """Asked once, since a download would try again for half a minute."""
    try:
        get_hf_file_metadata(hf_hub_url(repository, "config.json"))
    except Exception as error:  # a connection's errors differ between versions of the library
        return isinstance(error, errors.HfHubHTTPError | errors.HFValidationError)
    return True


def download(need: str, model: str) -> Path:
    """Returns the folder that has the model's config, weights or tokenizer."""
    repository, _, revision = model.partition("@")
    online = hub_answers(repository)

    def fetch(name: str) -> Path:
        try:
            return Path(
                hf_hub_download(
                    repository, name, revision=revision or None, local_files_only=not online
                )
            )
        except errors.LocalEntryNotFoundError as error:
            problem = f"refuses its {name}" if online else "cannot be reached; check the network"
            raise Refusal(f"it is no folder here, and {constants.ENDPOINT} {problem}") from error
        except errors.EntryNotFoundError as error:
            raise Absent(f"it has no {name}") from error
        except errors.GatedRepoError as error:
            raise Refusal("it is gated; accept its licence, and set HF_TOKEN") from error
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            raise Refusal(
                "it is no folder here, and the hub has no such model or revision, or keeps it "
                "private"
            ) from error

    if need == "tokenizer":
        with suppress(Absent):  # the command knows whether it can do without
            return fetch("tokenizer.json").parent
    folder = fetch("config.json").parent
    if need != "weights":
        return folder
    revision = folder.name  # the commit, so that all files are of one version
    with suppress(Refusal):
        return fetch("model.safetensors").parent
    try:
        index = json.loads(fetch(SHARD_INDEX).read_bytes())
        shards = sorted(set(index["weight_map"].values()))
    except Absent as error:
        raise Refusal("it has no safetensors, and pickled weights are never loaded") from error
    except (ValueError, KeyError) as error:
        raise Refusal(f"its {SHARD_INDEX} is damaged") from error
    for shard in shards:
        if "/" not in shard:  # the command refuses any other
            fetch(shard)
    return folder


def pieces(text: TextIO) -> Iterator[str]:
    rest = ""
    while more := text.read(PIECE):
        rest += more
        whole_words = _UP_TO_LAST_WORD.match(rest)
        if whole_words is None and len(rest) < 8 * PIECE:
            continue
        cut = whole_words.end() if whole_words else len(rest)  # some scripts have no spaces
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
