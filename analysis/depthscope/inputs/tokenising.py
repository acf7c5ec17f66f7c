"""Turns a text of any length into the ids that a tokenizer would give it as a whole."""

import json
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from depthscope.inputs.cache import store
from depthscope.inputs.corpus import plain_text, readable
from depthscope.inputs.helper import Refusal

LONGEST_PIECE = 1 << 21  # characters; some scripts have no spaces to cut at
CONTEXT = 1024  # characters

# Tokenizers start a new token at one space or line break between words, so a cut there splits none.
_UP_TO_LAST_WORD = re.compile(r".*\w(?=[ \n]\w)", re.DOTALL)


def pieces(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        if words := _UP_TO_LAST_WORD.match(chunk):
            yield rest + words[0]
            rest = chunk[words.end() :]
        elif len(rest := rest + chunk) >= LONGEST_PIECE:
            yield rest
            rest = ""
    yield rest


def plain_description(file: str) -> str:
    """Of a tokenizer that neither cuts nor pads, and leaves out no merge at random."""
    description = json.loads(Path(file).read_bytes()) | {"truncation": None, "padding": None}
    if "dropout" in description["model"]:
        description["model"]["dropout"] = None
    return json.dumps(description)


def load_tokenizer(file: str) -> Any:
    """From version 1 of the library on, a tokenizer has to be compiled."""
    try:
        tokenizer = Tokenizer.from_str(plain_description(file))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # the library has no class of its own
        raise Refusal(f"'{file}' is not a tokenizer: {error}") from error


def encode(tokenizer: Any, text: str, framed: bool = False) -> list[int]:
    try:
        return list(tokenizer.encode(text, add_special_tokens=framed).ids)
    except Exception as error:
        raise Refusal(f"the tokenizer cannot encode it: {error}") from error


def ids_of(tokenizer: Any, texts: Iterable[str]) -> Iterator[list[int]]:
    """Some tokenizers mark the start of a text, so each piece follows the end of the one before."""
    context = ""
    for piece in texts:
        known, ids = encode(tokenizer, context), encode(tokenizer, context + piece)
        yield ids[len(known) :] if ids[: len(known)] == known else encode(tokenizer, piece)
        # A word that is cut in half may be unknown to the tokenizer.
        context = piece[max(piece.rfind(" "), piece.rfind("\n"), len(piece) - CONTEXT, 0) :]


def special_tokens(tokenizer: Any, texts: Iterable[str]) -> dict[str, list[int]]:
    """What the tokenizer puts around the first of these texts for which it has any token."""
    for text in texts:
        if ids := encode(tokenizer, text):
            framed = encode(tokenizer, text, framed=True)
            starts = range(len(framed) - len(ids) + 1)
            start = max(at for at in starts if framed[at : at + len(ids)] == ids)
            return {"prefix": framed[:start], "suffix": framed[start + len(ids) :]}
    return {"prefix": [], "suffix": []}


def tokenise(tokenizer_file: str, text_file: str, out: str) -> str:
    """Writes the text's ids as 32-bit integers, and returns what a run must know besides."""
    tokenizer = load_tokenizer(tokenizer_file)

    def texts() -> Iterator[str]:
        return pieces(readable(Path(text_file), plain_text(Path(text_file))))

    store(Path(out), (array("i", ids).tobytes() for ids in ids_of(tokenizer, texts())))
    facts: dict[str, object] = {"vocab": max(tokenizer.get_vocab().values()) + 1, "has_a": True}
    with suppress(Refusal):
        facts["has_a"] = bool(encode(tokenizer, "a"))
    return json.dumps(facts | special_tokens(tokenizer, texts()))
