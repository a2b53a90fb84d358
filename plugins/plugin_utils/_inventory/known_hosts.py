"""OpenSSH's known_hosts. paramiko's reader fails on a marker, knows no wildcard, and takes the square of its length."""

from __future__ import annotations

import base64
import hmac
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

# Its type, and its base64.
Key = tuple[str, str]


class KnownHosts:
    def __init__(self, paths: Iterable[str]) -> None:
        self._plain: dict[str, list[Key]] = {}
        self._hashed: list[tuple[bytes, bytes, Key]] = []
        self._patterns: list[tuple[list[str], Key]] = []
        self._revoked: set[str] = set()
        for path in (Path(each).expanduser() for each in paths):
            for line in path.read_text("utf-8-sig", "replace").splitlines() if path.exists() else ():
                # As ssh does, pass over a line that makes no sense.
                with suppress(ValueError):
                    self._add(line.split())

    def _add(self, words: list[str]) -> None:
        names, kind, key, *rest = words
        if names == "@revoked":
            self._revoked.update(rest[:1])
        elif names.startswith("|1|"):
            salt, digest = map(base64.b64decode, names[3:].split("|"))
            self._hashed.append((salt, digest, (kind, key)))
        elif names.startswith(("#", "@")):
            return
        elif any(sign in names for sign in "*?!"):
            self._patterns.append((names.lower().replace("[", "[[]").split(","), (kind, key)))
        else:
            for name in names.lower().split(","):
                self._plain.setdefault(name, []).append((kind, key))

    def keys_of(self, name: str) -> list[Key]:
        """List the known keys of a host. `name` is `[host]:port` for a port other than 22."""
        name = name.lower()
        keys = [
            *self._plain.get(name, ()),
            *(key for salt, digest, key in self._hashed if hmac.digest(salt, name.encode(), "sha1") == digest),
            *(key for patterns, key in self._patterns if _matches(name, patterns)),
        ]
        return [key for key in keys if key[1] not in self._revoked]


def _matches(name: str, patterns: list[str]) -> bool:
    negated = [pattern.startswith("!") for pattern in patterns if fnmatchcase(name, pattern.removeprefix("!"))]
    return bool(negated) and not any(negated)
