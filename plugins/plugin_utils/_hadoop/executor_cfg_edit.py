"""Edits container-executor.cfg in place, and repairs the lines at which the native executor would exit."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .executor_cfg import BLANKS, heading_of, parts_of

_MARKS = re.compile("^([ \t\r\f\v]*)\ufeff[\ufeff \t\r\f\v]*")
# Up to the value, the value, and what follows it. A later = ends a value, so what comes after that is dropped too.
_ENTRY = re.compile(r"(=*[^=]+=+[ \t]*)((?:[^#]*[^# \t])?)(.*)", re.DOTALL)


def edit_executor_cfg(content: bytes, wanted: Mapping[tuple[str, str], str | None]) -> bytes:
    """Edit container-executor.cfg.

    `wanted` maps (section, key) to a value, or to None to remove the key. "" is the top section.
    """
    for (section, key), value in wanted.items():
        _check(section, key, value)
    text = content.decode("utf-8", "surrogateescape")
    lines = text.removesuffix("\n").split("\n") if text else []
    lines = [repaired for line in lines for repaired in _repaired(line)]
    # Removals first, so that where a new key goes does not depend on the order of `wanted`.
    for (section, key), value in sorted(wanted.items(), key=lambda item: bool(item[1])):
        if not value:
            unwanted = set(_find(lines, section, key))
            lines = [line for number, line in enumerate(lines) if number not in unwanted]
        else:
            _set(lines, section, key, value.strip(BLANKS))
    ending = "\n" if lines and (text.endswith("\n") or not text or not lines[-1]) else ""
    return ("\n".join(lines) + ending).encode("utf-8", "surrogateescape")


def _check(section: str, key: str, value: str | None) -> None:
    if re.search("[#=\r\n\0]", value or ""):
        raise ValueError(f"the value of {key} holds #, = or a line end, which container-executor.cfg cannot express")
    if re.search("[#=\r\n\0\ufeff]", section + key) or not key or key != key.strip(BLANKS) or key.startswith("["):
        raise ValueError(f"container-executor.cfg cannot have the key {key!r} in the section {section!r}")


def _repaired(whole: str) -> list[str]:
    whole = _MARKS.sub(r"\1", whole).rstrip("\r")
    line, mark, comment = whole.partition("#")
    if not line or parts_of(whole) or heading_of(whole):
        return [whole]
    line = line.strip(BLANKS)
    if not line:
        return [mark + comment]
    if heading_of(line):
        return [mark + comment, line] if mark else [line]
    return [f"#{whole}"]


def _sections(lines: list[str]) -> list[str]:
    """Give the section that each line belongs to."""
    sections, section = [], ""
    for line in lines:
        section = heading_of(line) or section
        sections.append(section)
    return sections


def _find(lines: list[str], section: str, key: str) -> list[int]:
    return [
        number
        for number, each in enumerate(_sections(lines))
        if each == section and parts_of(lines[number])[:1] == [key]
    ]


def _set(lines: list[str], section: str, key: str, value: str) -> None:
    found = _find(lines, section, key)
    if not found:
        _add(lines, section, f"{key}={value}")
        return
    # `key=` defines nothing, so the first line with a value wins.
    number = next((number for number in found if parts_of(lines[number])[1:]), found[0])
    if parts_of(lines[number])[1:] != [value]:
        parts = _ENTRY.fullmatch(lines[number])
        lines[number] = parts[1] + value + parts[3] if parts else f"{key}={value}"


def _add(lines: list[str], section: str, entry: str) -> None:
    headings = [number for number, line in enumerate(lines) if heading_of(line)]
    if section:
        own = [number for number, each in enumerate(_sections(lines)) if each == section]
    else:
        own = list(range(headings[0] if headings else len(lines)))
    if section and not own:
        lines += [*([""] if lines and lines[-1] else []), f"[{section}]", f"  {entry}"]
        return
    # Blank lines and comments before the next heading belong to that heading.
    entries = [number for number in own if parts_of(lines[number])]
    if entries:
        last = lines[entries[-1]]
        lines.insert(entries[-1] + 1, last[: len(last) - len(last.lstrip(" \t"))] + entry)
    elif section:
        lines.insert(own[0] + 1, f"  {entry}")
    else:
        at = len(own)
        while headings and at and lines[at - 1]:
            at -= 1
        lines.insert(at, entry)
