"""The ResourceManager's exclude file, plain or XML, as HostsFileReader reads it, and our entries in it."""

from __future__ import annotations

import itertools
import re
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from xml.parsers import expat

from ...module_utils._xml_edit import Markup, XmlFile
from ...module_utils._xml_encoding import decode, encoding_of
from . import java
from .files import Absence, ConfigError, Place
from .problem import quoted

# Each entry of ours carries a comment, so that it is told from an operator's even without the ledger.
_HOST = r"[A-Za-z0-9_.:%-]+"
_PLAIN_ENTRY = re.compile(rf"(?<![^\r\n])[ \t]*({_HOST})[ \t]+# gpufleet[ \t]*(?:\r\n?|\n|\Z)")
_XML_ENTRY = re.compile(
    rf"(?<![ \t])[ \t]*<host><name>({_HOST})</name>(?:<timeout>\d+</timeout>)?</host><!-- gpufleet -->(?:\r\n?|\n)?"
)
_NESTING_LIMIT = 16


@dataclass(frozen=True)
class Exclusions:
    path: str
    # None if they cannot be read; `fault` then says why.
    hosts: frozenset[str] | None
    fault: str | None = None


def read_exclusions(path: str, content: bytes | Absence) -> Exclusions:
    if isinstance(content, Absence):
        return Exclusions(path, None, content.value)
    if not is_xml(path):
        return Exclusions(path, plain_hosts(content))
    try:
        # Hadoop's parser for this file forgives no broken character.
        content.decode(_encoding(path, content))
        return Exclusions(path, _xml_hosts(_tree(decode(content))))
    except (expat.ExpatError, ValueError) as error:
        return Exclusions(path, None, f"is ill-formed XML ({error})")


def _tree(text: str) -> ET.Element:
    """Parse an XML exclude file as Hadoop does: without namespaces, and with no DOCTYPE allowed."""
    parser, builder, depth = expat.ParserCreate(), ET.TreeBuilder(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > _NESTING_LIMIT:
            raise ValueError(f"its elements are nested beyond the limit of {_NESTING_LIMIT}")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_doctype(*_: object) -> None:
        raise ValueError(f"line {parser.CurrentLineNumber} has a DOCTYPE")

    def check_version(version: str, *_: object) -> None:
        if version not in ("1.0", "1.1"):
            raise ValueError("its version is neither 1.0 nor 1.1")

    parser.XmlDeclHandler = check_version
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse_doctype
    parser.Parse(text, True)
    return builder.close()


def _xml_hosts(root: ET.Element) -> frozenset[str]:
    def text_in(host: ET.Element, tag: str) -> str | None:
        return next(("".join(element.itertext()) for element in host.iter(tag)), None)

    hosts = set()
    for host in root.iterfind(".//host"):
        hosts.update(java.trimmed_strings(text_in(host, "name")))
        timeout = text_in(host, "timeout")
        if timeout is not None and java.parse_integer(timeout) is None:
            raise ValueError(f"the timeout {quoted(timeout)} is not a whole number, without spaces")
    return frozenset(hosts - {""})


def is_xml(path: str) -> bool:
    return path.lower().endswith(".xml")


def plain_hosts(content: bytes) -> frozenset[str]:
    hosts: set[str] = set()
    for line in re.findall("[^\r\n]+", content.decode("utf-8", "replace")):
        words = map(java.trim, re.findall("[^ \t\f]+", line))
        hosts.update(itertools.takewhile(lambda word: not word.startswith("#"), words))
    return frozenset(hosts - {""})


def our_hosts(path: str, content: bytes) -> set[str]:
    return set((_XML_ENTRY if is_xml(path) else _PLAIN_ENTRY).findall(content.decode(_encoding(path, content))))


def without_host(path: str, content: bytes, host: str) -> bytes:
    """Remove our own entry for a host. Anyone else's stays."""
    encoding, entry = _encoding(path, content), _XML_ENTRY if is_xml(path) else _PLAIN_ENTRY
    return entry.sub(lambda match: "" if match[1] == host else match[0], content.decode(encoding)).encode(encoding)


def with_host(path: str, content: bytes, host: str, deadline: int | None) -> bytes:
    if not re.fullmatch(_HOST, host):
        raise ConfigError(f"{host!r} cannot be written as a host's name", "Rename the host.", Place(path))
    if deadline is not None and not is_xml(path):
        fix = "Set gpufleet_drain_method=shrink, which needs none there, or use an exclude file in XML, named *.xml."
        raise ConfigError("a plain exclude file cannot hold a deadline", fix, Place(path))
    encoding = _encoding(path, content)
    text = content.decode(encoding)
    newline = "\r\n" if "\r\n" in text else "\n"
    if not is_xml(path):
        gap = newline if text and text[-1] not in "\r\n" else ""
        return (
            content if host in our_hosts(path, content) else f"{text}{gap}{host} # gpufleet{newline}".encode(encoding)
        )
    timeout = "" if deadline is None else f"<timeout>{deadline}</timeout>"
    entry = f"<host><name>{host}</name>{timeout}</host><!-- gpufleet -->"
    if entry in text:
        return content
    file = XmlFile(without_host(path, content, host))
    return (
        file.with_child(file.root, Markup("gpufleet"))
        .content.decode(encoding)
        .replace("<gpufleet/>", entry)
        .encode(encoding)
    )


def empty_file(path: str) -> bytes:
    return b'<?xml version="1.0"?>\n<hosts>\n</hosts>\n' if is_xml(path) else b""


def _encoding(path: str, content: bytes) -> str:
    """Choose the encoding in which to edit the file.

    Our entries are ASCII, so Latin-1 keeps every other byte as it is.
    """
    encoding = encoding_of(content) if is_xml(path) else ""
    return encoding if encoding.startswith(("utf-16", "utf-32")) else "latin-1"
