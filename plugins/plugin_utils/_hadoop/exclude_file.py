"""The ResourceManager's exclude file, plain or XML, as HostsFileReader reads it, and our entries in it."""

from __future__ import annotations

import re
import xml.etree.ElementTree as ET
from dataclasses import dataclass

from ...module_utils._xml_edit import Markup, XmlFile
from ...module_utils._xml_encoding import encoding_of
from .files import Absence, ConfigError, Place

# Each entry of ours carries a comment, so that it is told from an operator's even without the ledger.
_HOST = r"[A-Za-z0-9_.:%-]+"
_PLAIN_ENTRY = re.compile(rf"(?<![^\r\n])[ \t]*({_HOST})[ \t]+# gpufleet[ \t]*(?:\r\n?|\n|\Z)")
_XML_ENTRY = re.compile(
    rf"[ \t]*<host><name>({_HOST})</name>(?:<timeout>\d+</timeout>)?</host><!-- gpufleet -->(?:\r\n?|\n)?"
)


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
        names = [host.findtext("name") or "" for host in ET.fromstring(content).iter("host")]
    except (ET.ParseError, ValueError, LookupError) as error:
        return Exclusions(path, None, f"is ill-formed XML ({error})")
    return Exclusions(path, frozenset(host.strip() for name in names for host in name.split(",")) - {""})


def is_xml(path: str) -> bool:
    return path.lower().endswith(".xml")


def plain_hosts(content: bytes) -> frozenset[str]:
    lines = re.sub(rb"(?m)(^|(?<=\s))#.*", b"", content.replace(b"\r", b"\n"))
    return frozenset(word.decode("utf-8", "replace") for word in lines.split())


def our_hosts(path: str, content: bytes) -> set[str]:
    return set((_XML_ENTRY if is_xml(path) else _PLAIN_ENTRY).findall(content.decode(_encoding(path, content))))


def without_host(path: str, content: bytes, host: str) -> bytes:
    """Only our own entry goes."""
    encoding, entry = _encoding(path, content), _XML_ENTRY if is_xml(path) else _PLAIN_ENTRY
    return entry.sub(lambda match: "" if match[1] == host else match[0], content.decode(encoding)).encode(encoding)


def with_host(path: str, content: bytes, host: str, deadline: int | None) -> bytes:
    if not re.fullmatch(_HOST, host):
        raise ConfigError(f"{host!r} cannot be written as a host's name", "Rename the host.", Place(path))
    if deadline is not None and not is_xml(path):
        fix = "Leave gpufleet_drain_deadline unset, or use an exclude file in XML, named *.xml."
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
    """Our entries are ASCII, so Latin-1 keeps every other byte as it is."""
    encoding = encoding_of(content) if is_xml(path) else ""
    return encoding if encoding.startswith(("utf-16", "utf-32")) else "latin-1"
