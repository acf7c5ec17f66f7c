"""Python's keyword arguments as the flags of `depthscope run`, `search` and `forecast`."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

# These flags take no value, so False leaves them out.
_SWITCHES = ("keep_state", "require_progress", "quiet")


def flags_of(options: Mapping[str, Any]) -> list[str]:
    """A list, range or array is the flag's comma list. None leaves the flag out."""
    given = {name: value for name, value in options.items() if value is not None}
    definitions = dict(_mapping("define", given.pop("define", {})))
    if "scheme" in given:
        given["scheme"] = [_scheme_name(scheme, definitions) for scheme in _items(given["scheme"])]
    flags = [f"--define={json.dumps(name)} = {_toml(table)}" for name, table in definitions.items()]
    for name, values in _mapping("set", given.pop("set", {})).items():
        flags.append(f"--set={name}={','.join(map(_text, _items(values)))}")
    for name, value in given.items():
        flags += _flags(name, value)
    return flags


def _flags(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.removesuffix("_").replace("_", "-")
    if name in _SWITCHES:
        yield from [flag] * bool(value)
        return
    texts = [_text(item) for item in _items(value)]
    if not texts:
        raise ValueError(f"{name} is an empty list")
    # A flag given twice adds to its list, which keeps a comma inside a path or a label.
    for text in texts if any("," in text for text in texts) else [",".join(texts)]:
        yield from [f"{flag}={text}"] if text else [flag, ""]


def _items(value: Any) -> list[Any]:
    is_list = pd.api.types.is_list_like(value) and not isinstance(value, Mapping)
    return list(value) if is_list else [value]


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "on" if value else "off"
    text = "default" if value is None else str(value)
    return os.path.expanduser(text) if text.startswith("~/") else text


def _mapping(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict with a name for each key, not {value!r}")
    return value


def _scheme_name(scheme: Any, definitions: dict[str, Any]) -> Any:
    """A dict is a definition, and joins the others."""
    if not isinstance(scheme, Mapping):
        return scheme
    if "name" not in scheme:
        raise ValueError("a scheme given as a dict needs a name: {'name': 'mine', 'update': ...}")
    table = {key: value for key, value in scheme.items() if key != "name"}
    if definitions.setdefault(scheme["name"], table) != table:
        raise ValueError(f"two different schemes have the name {scheme['name']!r}")
    return scheme["name"]


def _toml(value: Any) -> str:
    """On one line. JSON's strings, numbers and booleans are TOML's too. A dot nests a key."""
    if isinstance(value, Mapping):
        keys = (".".join(map(json.dumps, key.split("."))) for key in value)
        pairs = (f"{key} = {_toml(item)}" for key, item in zip(keys, value.values(), strict=True))
        return "{ " + ", ".join(pairs) + " }"
    if pd.api.types.is_list_like(value):
        return "[" + ", ".join(map(_toml, value)) + "]"
    item = np.asarray(value).item()
    if not isinstance(item, str | int | float):
        raise TypeError(f"a scheme's formulas are strings, such as 'x + f(norm(x))', not {value!r}")
    return json.dumps(item, ensure_ascii=False)
