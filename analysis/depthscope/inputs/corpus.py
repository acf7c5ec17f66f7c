"""Turns a folder of texts, or tables of documents, into the one text that a run reads."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from depthscope.inputs.cache import store
from depthscope.inputs.helper import Refusal

CHUNK = 1 << 14  # characters that are read at a time

Rows = Iterator[tuple[str, Any]]  # each document, after the name of its place in the file


def column(names: Iterable[str], field: str, place: str) -> str:
    """Letter case counts only where it tells two columns apart."""
    names = list(names)
    alike = [name for name in names if name.strip().lower() == field.lower()]
    if field in names or len(alike) == 1:
        return field if field in names else alike[0]
    shown = ", ".join(repr(name[:30]) for name in names[:8])
    raise Refusal(f"{place} has no field {field!r}, only {shown}; name one with --text-field")


def json_rows(file: Path, field: str) -> Rows:
    with file.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            place = f"line {number} of '{file.name}'"
            try:
                row = json.loads(line)
                yield place, row[column(row.keys(), field, place)]
            except (ValueError, AttributeError, RecursionError) as error:
                raise Refusal(f"{place} must be one whole JSON object") from error


def csv_rows(file: Path, field: str, delimiters: str = ",;\t") -> Rows:
    """The delimiter is the first of these that the header has."""
    csv.field_size_limit(sys.maxsize)
    with file.open(encoding="utf-8-sig", newline="") as lines:
        header = next((line for line in lines if line.strip()), "")
        delimiter = next((mark for mark in delimiters if mark in header), delimiters[0])
        lines.seek(0)
        reader = csv.reader(lines, delimiter=delimiter, strict=True)
        rows = (row for row in reader if any(cell.strip() for cell in row))
        try:
            names = next(rows, [field])
            index = names.index(column(names, field, f"'{file.name}'"))
            for row in rows:
                place = f"line {reader.line_num} of '{file.name}'"
                if len(row) != len(names):
                    raise Refusal(f"{place} has {len(row)} fields, but the header has {len(names)}")
                yield place, row[index]
        except csv.Error as error:
            raise Refusal(f"line {reader.line_num} of '{file.name}': {error}") from error


def parquet_rows(file: Path, field: str) -> Rows:
    import pyarrow.parquet  # which the other formats need not wait for

    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        name = column(table.schema_arrow.names, field, f"'{file.name}'")
        batches = table.iter_batches(256, columns=[name], use_threads=False)
        texts = (text for batch in batches for text in batch[0].to_pylist())
        for number, text in enumerate(texts, 1):
            yield f"row {number} of '{file.name}'", text
    except pyarrow.ArrowException as error:
        raise Refusal(f"'{file.name}' cannot be read as Parquet: {error}") from error


# src/hub/corpus.cpp lists the same endings.
TABLES: dict[str, Callable[[Path, str], Rows]] = {
    ".jsonl": json_rows,
    ".ndjson": json_rows,
    ".json": json_rows,
    ".csv": csv_rows,
    ".tsv": partial(csv_rows, delimiters="\t"),
    ".parquet": parquet_rows,
}


def plain_text(file: Path) -> Iterator[str]:
    """A chunk at a time, without a byte order mark and with LF line ends."""
    with file.open(encoding="utf-8-sig") as text:
        yield from iter(partial(text.read, CHUNK), "")


def readable(file: Path, chunks: Iterable[str]) -> Iterator[str]:
    try:
        yield from chunks
    except UnicodeError as error:
        raise Refusal(f"'{file.name}' is not UTF-8; save it in that encoding") from error
    except OSError as error:
        raise Refusal(f"cannot read '{file}': {error}") from error


def text_of(file: Path, field: str) -> Iterator[str]:
    """Each document ends with a line break, as does a plain file."""
    rows = TABLES.get(file.suffix.lower())
    if rows is None:
        chunk = "\n"
        for chunk in plain_text(file):
            if "\0" in chunk:
                raise Refusal(f"'{file.name}' is not text; move it out of the folder")
            yield chunk
        yield "" if chunk.endswith("\n") else "\n"
        return
    for place, text in rows(file, field):
        if not isinstance(text, str | None):
            raise Refusal(f"{place} has no text in the field {field!r}; see --text-field")
        if text:
            text = text.replace("\r\n", "\n").replace("\0", "")
            yield text if text.endswith("\n") else text + "\n"


def flatten(field: str, out: str, *files: str) -> str:
    """Writes the text of the files, in their order."""
    texts = (text for file in map(Path, files) for text in readable(file, text_of(file, field)))
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    store(Path(out), (text.encode(errors="replace") for text in texts))
    return ""
