"""container-executor.cfg, as the native executor reads it. It only looks like an INI file."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .files import Place

NAME = "container-executor.cfg"
SECTION = re.compile(r"\[(.*)\]", re.DOTALL)
BLANKS = " \t\r\n\f\v"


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

    def place(self, section: str, key: str) -> Place:
        entry = self.entry(section, key)
        return entry.place if entry else Place(self.path)


def parse_executor_cfg(path: str, content: bytes) -> ExecutorCfg:
    entries, faults, section = [], [], ""
    for number, whole in enumerate(content.decode("utf-8", "replace").split("\n"), 1):
        place, line = Place(path, number), whole.partition("#")[0]
        if heading := SECTION.fullmatch(whole):
            section = heading[1]
        elif "=" in line:
            key, value = (part.strip(BLANKS) for part in line.split("=")[:2])
            if value:
                entries.append(CfgEntry(section, key, value, place))
            if key.startswith("\ufeff"):
                faults.append((place, "a byte order mark, which becomes part of the first key"))
        elif line:
            faults.append((place, _fault(whole, line)))
    return ExecutorCfg(path, tuple(entries), tuple(faults))


def _fault(whole: str, line: str) -> str:
    if line.startswith("\ufeff"):
        return "a byte order mark"
    if line.endswith("\r"):
        return "a Windows line end (CRLF)"
    if line.strip(BLANKS).startswith("["):
        return "a section name with spaces or a comment beside it"
    if not line.strip(BLANKS):
        return "an indented comment" if "#" in whole else "a line of spaces"
    return "a line without ="
