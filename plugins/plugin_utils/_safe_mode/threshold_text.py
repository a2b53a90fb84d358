"""gpufleet_safe_mode_threshold, as people type it."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterator, Mapping, Sequence

import yaml

from ...module_utils._options import OptionError
from ...module_utils._safe_mode.threshold import CONTAINER, NODES, TOTAL, Need
from ...module_utils._shell import excerpt
from .._hadoop import keys

_MEMORY = "memory-mb"
_ALIASES = {"memory": _MEMORY, "gpu": keys.GPU, "gpus": keys.GPU, "vcore": "vcores"}
# As Hadoop and its operators mean them: a GB has 1024 MB.
_MIB = {"": 1, "m": 1, "g": 1024, "t": 1024**2, "p": 1024**3}
_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z%]*)")
_TEXT_LIMIT = 2000
_EXAMPLE = "{vcores: 8, memory: 16GB, yarn.io/gpu: 3}"


def parse_threshold(given: object, declared_types: Sequence[str]) -> list[Need]:
    return list(dict.fromkeys(_needs(_mapping(given), [_MEMORY, "vcores", *declared_types], TOTAL)))


def _wrong(text: str) -> OptionError:
    return OptionError(f"gpufleet_safe_mode_threshold: {text}")


def _mapping(given: object) -> Mapping[object, object]:
    if isinstance(given, str):
        if len(given) > _TEXT_LIMIT:
            raise _wrong(f"the text is over the limit of {_TEXT_LIMIT:,} characters")
        # From a survey or -e it is text: YAML, with or without braces, or name=amount pairs.
        text = re.sub(r"\s*[=:]\s*", ": ", re.sub(r"(?<=[\w%])[;\s]+(?=[\w./-]+\s*[=:])", ", ", given.strip()))
        try:
            given = yaml.load(text if text.startswith("{") else f"{{{text}}}", yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            given = None
    if not isinstance(given, Mapping):
        raise _wrong(f"give amounts by name, such as {_EXAMPLE}")
    return given


def _needs(given: Mapping[object, object], types: list[str], kind: str) -> Iterator[Need]:
    seen = set()
    for key, value in given.items():
        word = str(key).strip()
        name = word if word in types else _ALIASES.get(word.lower(), word.lower())
        if name in seen:
            raise _wrong(f"{name} is given twice")
        seen.add(name)
        if name in types:
            yield Need(kind, name, *_amount(name, value))
        elif name == NODES and kind == TOTAL:
            yield Need(NODES, NODES, *_amount(name, value))
        elif name == CONTAINER and kind == TOTAL:
            yield from _needs(_mapping(value), types, CONTAINER)
        else:
            known = ["memory", *types[1:], *([NODES, CONTAINER] if kind == TOTAL else ())]
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(name, known, n=1))
            raise _wrong(f"the ResourceManager has no resource {excerpt(word)!r}. It knows {', '.join(known)}{hint}")


def _amount(name: str, value: object) -> tuple[float, bool]:
    if isinstance(value, (list, Mapping)):
        # Not shown, since YAML's aliases can make a short text endless.
        raise _wrong(f"{name} is a list or a mapping, which is no amount")
    text = str(value).strip().lower()
    match = _AMOUNT.fullmatch(text)
    if match is None:
        raise _wrong(
            f"{name} is {excerpt(str(value))!r}, which is " + ("negative" if text.startswith("-") else "no amount")
        )
    number, unit = float(match[1]), match[2]
    if unit == "%":
        if number > 100:
            raise _wrong(f"{name} is {text}, which is over 100%")
        return number, True
    if name == _MEMORY and (prefix := re.fullmatch(r"([mgtp])i?b?|()", unit)):
        return float(math.ceil(number * _MIB[prefix[1] or ""])), False
    if unit:
        units = "MB, GB or TB" if name == _MEMORY else "a plain number, in the type's own unit,"
        raise _wrong(f"{name} has the unknown unit {excerpt(unit)!r}; give {units} or a percentage")
    if not number.is_integer():
        raise _wrong(f"{name} is {text}, which is no whole number")
    return number, False
