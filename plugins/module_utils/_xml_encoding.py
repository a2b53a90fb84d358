"""Which encoding Hadoop's XML parser, Woodstox, reads a file in. It is stricter than most."""

from __future__ import annotations

import codecs
import re

_SIGNATURES = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"<\0\0\0", "utf-32-le"),
    (b"\0\0\0<", "utf-32-be"),
    (b"<\0?\0", "utf-16-le"),
    (b"\0<\0?", "utf-16-be"),
)
_DECLARATION = re.compile(r"""\ufeff?<\?xml\s[^>]*?encoding\s*=\s*["']([A-Za-z0-9][\w.:-]*)["']""")
_PYTHON_ONLY = frozenset(
    {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "utf-8-sig", "undefined"}
)
# Java replaces what is invalid in any other encoding.
_STRICT = ("utf-8", "ascii", "utf-32-le", "utf-32-be")


class EncodingError(ValueError):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


def encoding_of(data: bytes) -> str:
    wide = next((name for signature, name in _SIGNATURES if data.startswith(signature)), None)
    declaration = _DECLARATION.match(data[:800].decode(wide or "utf-8", "replace"))
    if declaration is None:
        return wide or "utf-8"
    try:
        declared = codecs.lookup(declaration.group(1)).name
        "<".encode(declared)
    except (LookupError, UnicodeError):
        declared = "undefined"
    if declared in _PYTHON_ONLY:
        raise EncodingError(f"it declares the unknown encoding {declaration.group(1)}")
    if not (wide.startswith(declared) if wide else not declared.startswith(("utf-16", "utf-32"))):
        raise EncodingError(
            f"it declares the encoding {declaration.group(1)}, but is saved as {wide or 'single bytes'}"
        )
    return wide or declared


def mark_length(data: bytes, encoding: str) -> int:
    """Give the size of the byte order mark. UTF-8's is passed over whatever the file declares."""
    marks = (codecs.BOM_UTF8, "\ufeff".encode(encoding, "ignore"))
    return next((len(mark) for mark in marks if data.startswith(mark)), 0)


def decode(data: bytes) -> str:
    """Give the text, without a byte order mark."""
    encoding = encoding_of(data)
    data = data[mark_length(data, encoding) :]
    try:
        text = data.decode(encoding, "strict" if encoding in _STRICT else "replace")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise EncodingError(f"it holds a byte that is not valid {encoding.upper()}", line) from None
    if text.startswith("\ufeff"):
        raise EncodingError("it starts with two byte order marks")
    # expat would take such text for UTF-16.
    if "\0" in text[:2]:
        raise EncodingError("it is saved as UTF-16, with neither a byte order mark nor a declaration")
    return text
