"""Edits container-executor.cfg in place, and repairs the lines at which the native executor would exit."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .executor_cfg import BLANKS, SECTION

_MARKS = re.compile("^([ \t\r\f\v]*)\ufeff[\ufeff \t\r\f\v]*")
# Up to the value, the value, and what follows it. A second = ends a value, so what comes after that is dropped too.
_ENTRY = re.compile(r"([^=]*=[ \t]*)((?:[^#]*[^# \t])?)(.*)", re.DOTALL)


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
    for (section, key), value in sorted(wanted.items(), key=lambda item: item[1] is not None):
        if value is None:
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
    if not line or "=" in line or SECTION.fullmatch(whole):
        return [whole]
    line = line.strip(BLANKS)
    if not line:
        return [mark + comment]
    if SECTION.fullmatch(line):
        return [mark + comment, line] if mark else [line]
    return [f"#{whole}"]


def _sections(lines: list[str]) -> list[str]:
    """Give the section that each line belongs to."""
    sections, section = [], ""
    for line in lines:
        if heading := SECTION.fullmatch(line):
            section = heading[1]
        sections.append(section)
    return sections


def _entry(line: str) -> list[str]:
    """Give the key and the value; nothing for any other line."""
    parts = line.partition("#")[0].split("=")
    return [] if len(parts) < 2 or SECTION.fullmatch(line) else [part.strip(BLANKS) for part in parts[:2]]


def _find(lines: list[str], section: str, key: str) -> list[int]:
    return [
        number for number, each in enumerate(_sections(lines)) if each == section and _entry(lines[number])[:1] == [key]
    ]


def _set(lines: list[str], section: str, key: str, value: str) -> None:
    found = _find(lines, section, key)
    if not found:
        _add(lines, section, f"{key}={value}")
        return
    # `key=` defines nothing, so the first line with a value wins; and no value may be left behind an empty one.
    defining = [number for number in found if _entry(lines[number])[1]]
    for number in (defining or found)[:1] if value else defining:
        parts = _ENTRY.fullmatch(lines[number])
        if parts and _entry(lines[number])[1] != value:
            lines[number] = parts[1] + value + parts[3]


def _add(lines: list[str], section: str, entry: str) -> None:
    headings = [number for number, line in enumerate(lines) if SECTION.fullmatch(line)]
    if section:
        own = [number for number, each in enumerate(_sections(lines)) if each == section]
    else:
        own = list(range(headings[0] if headings else len(lines)))
    if section and not own:
        lines += [*([""] if lines and lines[-1] else []), f"[{section}]", f"  {entry}"]
        return
    # Blank lines and comments before the next heading belong to that heading.
    entries = [number for number in own if _entry(lines[number])]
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
