"""Our frozen dataclasses as JSON: in records on hosts, and between the tasks of a role."""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from .._hadoop.files import Absence, ConfigUnknown, Place

FORMAT = 1
# For a node's record or a ledger that holds something which format 1 has no field for. Older releases refuse it.
NEWEST_FORMAT = 2
Kind = TypeVar("Kind")


def load(kind: type[Kind], data: Any) -> Kind:
    """Build a dataclass from JSON. Raise TypeError or KeyError unless the data has that shape throughout."""
    return cast(Kind, _load(kind, data))


def _load(kind: Any, data: Any) -> Any:
    origin, parts = _shape(kind)
    if origin is UnionType:
        return None if data is None else _load(parts[0], data)
    if origin in (tuple, list) and isinstance(data, list):
        return origin(_load(parts[0], item) for item in data)
    if origin is dict and isinstance(data, dict):
        return {key: _load(parts[1], item) for key, item in data.items()}
    if origin is is_dataclass and isinstance(data, dict):
        return kind(**{name: _load(parts[name], item) for name, item in data.items()})
    if type(data) is not kind and (kind, type(data)) != (float, int):
        raise TypeError(kind)
    # JSON has no largest number, and Python reads NaN.
    if kind in (int, float) and not abs(data) < 2**63:
        raise TypeError(kind)
    return data


@cache
def _shape(kind: Any) -> tuple[Any, Any]:
    return (is_dataclass, get_type_hints(kind)) if is_dataclass(kind) else (get_origin(kind), get_args(kind))


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {
        item.name: item.default if item.default_factory is MISSING else item.default_factory() for item in fields(kind)
    }


def _fields_that_are_set(value: Any) -> dict[str, Any]:
    kind: Any = type(value)
    return {name: item for name, default in _defaults(kind).items() if (item := getattr(value, name)) != default}


def to_json(value: object) -> str:
    """Encode a value. A field that has its default is left out."""
    return json.dumps(value, default=_fields_that_are_set, separators=(",", ":"))


def pack(value: object) -> str:
    """Encode a value for another task as one word, which Ansible neither templates nor walks."""
    return base64.b64encode(zlib.compress(to_json(value).encode(), 1)).decode()


def unpack(kind: type[Kind], word: str) -> Kind:
    return load(kind, json.loads(zlib.decompress(base64.b64decode(word))))


def read_document(path: str, content: bytes | Absence, newest: int = FORMAT) -> dict[str, Any] | None:
    """Read one of our JSON files, without its format. A damaged one is an error, and never counts as none."""
    if content is Absence.MISSING:
        return None
    if isinstance(content, Absence):
        raise ConfigUnknown(f"our record {content.value}", "Let the daemon's user read it.", Place(path))
    try:
        document: dict[str, Any] = json.loads(content)
        version = document.pop("format")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise damaged(path) from None
    if type(version) is not int or version < FORMAT:
        raise damaged(path)
    if version > newest:
        raise ConfigUnknown("our record is from a newer gpufleet.yarn", "Upgrade the collection.", Place(path))
    return document


def read_as(kind: type[Kind], path: str, content: bytes | Absence, newest: int = FORMAT) -> Kind | None:
    document = read_document(path, content, newest)
    try:
        return None if document is None else load(kind, document)
    except (TypeError, KeyError, RecursionError):
        raise damaged(path) from None


def damaged(path: str) -> ConfigUnknown:
    return ConfigUnknown("our record is damaged", "See 'A damaged record' in docs/records.md.", Place(path))
