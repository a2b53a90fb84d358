"""Hides passwords in every value that leaves a Configuration, so that nothing later can show one."""

from __future__ import annotations

import re

from . import java

REDACTED = "<redacted>"
SITE_PATTERNS = "hadoop.security.sensitive-config-keys"

# Hadoop's own list, widened.
_SECRET_NAME = re.compile(
    r"(passw(or)?d|passphrase|secret|[._-]pass|[._-]pwd|credentials?|token|private.?key|api.?key|zk[.-]auth)$"
    r"|[._-](password|secret)[._-](?!(file|path|provider|alias|enabled|class|length)\b)|secret.?key|access.?key|account\.key|encryption\.key|client\.secret|\.sas\.",
    re.IGNORECASE,
)
_INSIDE_A_VALUE = re.compile(
    r"""((?:pass(?:w(?:or)?d|phrase)?|secret|secret.?key|access.?key|token|pwd)=|--?(?:password|secret|token)[ ,]+)"""
    r"""(?:"[^"]*"|'[^']*'|[^\s;,&]+)"""
    r"""|(://[^\s/:@]{1,200}:|:thin:[^\s/@]{1,200}/)[^\s/@]{1,200}(?=@)""",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"\.[*+]")
_COSTLY = re.compile(r"[*+{(]|\[\[")
# Each name is held against each pattern. Hadoop's own list has about 500 characters.
PATTERNS_LIMIT = 10_000


class Redactor:
    def __init__(self, site_patterns: str | None = None) -> None:
        self._site = [pieces for pattern in java.trimmed_strings(site_patterns) if (pieces := _pieces(pattern))]

    def value(self, name: str, value: str) -> str:
        if _SECRET_NAME.search(name) or any(all(piece.search(name) for piece in pieces) for pieces in self._site):
            return REDACTED
        return _INSIDE_A_VALUE.sub(lambda match: (match[1] or match[2]) + REDACTED, value)


def _pieces(pattern: str) -> list[re.Pattern[str]]:
    """Split a pattern into its plain parts.

    A node's regular expression could run for ever, so only its plain parts are matched, each by itself.
    """
    pieces = [piece for piece in _WILDCARD.split(pattern.removeprefix("(?i)")) if piece]
    if any(_COSTLY.search(piece) or piece.count("?") > 4 for piece in pieces):
        # Hide too much rather than too little: any name that holds one of its words.
        pieces = ["|".join(re.findall(r"[A-Za-z]{4,}", pattern)) or "(?!)"]
    try:
        return [re.compile(piece, re.IGNORECASE) for piece in pieces]
    except re.error:
        return []
