"""container-executor.cfg, as the native executor reads it. It only looks like an INI file."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from . import keys
from .files import Place

NAME = "container-executor.cfg"
BLANKS = " \t\r\n\f\v"
MINORS = ("gpu", "gpu.allowed-device-minor-numbers")
MAJOR = ("gpu", "gpu.major-device-number")
NVIDIA_MAJOR = 195
_SECTION = re.compile(r"\[(.*)\]", re.DOTALL)
_C_INTEGER = re.compile(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]{1,15})|(0[0-7]{0,20})|([1-9][0-9]{0,17}))", re.ASCII)


@dataclass(frozen=True)
class CfgEntry:
    section: str
    key: str
    value: str
    place: Place


@dataclass(frozen=True)
class ExecutorCfg:
    path: str
    entries: tuple[CfgEntry, ...]
    # Each line at which the executor exits, and what is wrong with it. The line itself is never quoted.
    faults: tuple[tuple[Place, str], ...]

    def entry(self, section: str, key: str) -> CfgEntry | None:
        """Find the entry that the executor would use. Repeated sections merge, and a key's first value wins."""
        return next((entry for entry in self.entries if (entry.section, entry.key) == (section, key)), None)

    def get(self, section: str, key: str) -> str | None:
        entry = self.entry(section, key)
        return entry.value if entry else None

    def items(self, section: str, key: str) -> list[str]:
        """Split a list as the executor does. It does not trim the items."""
        return [item for item in (self.get(section, key) or "").split(",") if item]

    def place(self, section: str, key: str) -> Place:
        entry = self.entry(section, key)
        return entry.place if entry else Place(self.path)


def heading_of(whole: str) -> str | None:
    """Give the name of the section that this line begins."""
    match = _SECTION.fullmatch(whole.partition("#")[0])
    return match[1] if match else None


def parts_of(whole: str) -> list[str]:
    """Give the key of a line with `=`, and its value if it has one. Blanks alone are a value, and an empty one."""
    line = whole.partition("#")[0]
    is_entry = "=" in line and heading_of(whole) is None
    return [part.strip(BLANKS) for part in line.split("=") if part][:2] if is_entry else []


def c_integer(text: str, *, whole: bool = True) -> int | None:
    """Read a number as C's strtol does, where 010 is eight. With `whole`, nothing may follow it."""
    match = (_C_INTEGER.fullmatch if whole else _C_INTEGER.match)(text)
    if match is None:
        return None
    sign, *digits = match.groups()
    return next(int(sign + each, base) for each, base in zip(digits, (16, 8, 10), strict=True) if each)


def parse_executor_cfg(path: str, content: bytes) -> ExecutorCfg:
    entries, faults, section = [], [], ""
    for number, whole in enumerate(content.decode("utf-8", "replace").split("\n"), 1):
        place, line = Place(path, number), whole.partition("#")[0]
        if heading := heading_of(whole):
            section = heading
        elif parts := parts_of(whole):
            entries += [CfgEntry(section, parts[0], parts[1], place)] if parts[1:] else []
        elif line:
            faults.append((place, _fault(whole, line)))
    cfg = ExecutorCfg(path, tuple(entries), tuple(faults))
    if (hidden := cfg.entry("", f"\ufeff{keys.EXECUTOR_GROUP}")) and not cfg.entry("", keys.EXECUTOR_GROUP):
        faults.insert(0, (hidden.place, "a byte order mark, which becomes part of the first key"))
    return replace(cfg, faults=tuple(faults))


def _fault(whole: str, line: str) -> str:
    if line.startswith("\ufeff"):
        return "a byte order mark"
    if line.endswith("\r"):
        return "a Windows line end (CRLF)"
    if line == "[]":
        return "a section without a name"
    if not line.strip("="):
        return "a line with = alone"
    if line.strip(BLANKS).startswith("["):
        return "a section name with spaces or a comment beside it"
    if not line.strip(BLANKS):
        return "an indented comment" if "#" in whole else "a line of spaces"
    return "a line without ="
