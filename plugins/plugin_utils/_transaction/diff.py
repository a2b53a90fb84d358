"""What `--diff` shows: the changed lines alone, without passwords and without our own scripts and records."""

from __future__ import annotations

import difflib
import posixpath
import re
from collections.abc import Iterable
from xml.sax.saxutils import escape

from ...module_utils._xml_encoding import decode
from .._hadoop.configuration import Configuration
from .._hadoop.secrets import REDACTED, Redactor
from .transaction import FileChange

_VALUE = re.compile(r"""(<(?:\w+:)?value\b[^>]*>).*?(?=</(?:\w+:)?value>|$)|(\bvalue\s*=\s*)(?:"[^"]*"|'[^']*')""")


def diffs(changes: Iterable[FileChange], configs: Iterable[Configuration]) -> list[dict[str, str]]:
    secrets = {
        word for config in configs for pair in config.secrets() for text in pair for word in (text, escape(text))
    }
    return [{"prepared": _diff(change, secrets - {""})} for change in changes]


def _diff(change: FileChange, secrets: set[str]) -> str:
    old, new = [change.path if content is not None else "/dev/null" for content in (change.before, change.after)]
    # A record has the time in it, and may hold the text of Hadoop's files.
    if change.mode and change.path.endswith(".json"):
        return f"--- {old}\n+++ {new}\n@@ a record of gpufleet.yarn, which is not shown @@\n"
    if change.mode and posixpath.basename(posixpath.dirname(change.path)) == "bin":
        return f"--- {old}\n+++ {new}\n@@ a script of gpufleet.yarn, which is not shown @@\n"
    is_xml = change.path.endswith(".xml")

    def lines(content: bytes | None) -> list[str]:
        return (
            (decode(content or b"") if is_xml else (content or b"").decode("utf-8", "replace")).split("\n")
            if content
            else []
        )

    def shown(line: str) -> str:
        if is_xml and any(secret in line for secret in secrets):
            line = _VALUE.sub(lambda match: (match[1] or match[2]) + REDACTED, line)
        line = Redactor().value("", line.replace("\r", "^M").expandtabs())
        return "".join(character if character.isprintable() else "?" for character in line) + "\n"

    # No lines of context: they could be anything.
    return "".join(
        map(shown, difflib.unified_diff(lines(change.before), lines(change.after), old, new, n=0, lineterm=""))
    )
