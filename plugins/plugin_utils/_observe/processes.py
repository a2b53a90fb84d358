"""Tells the daemon from the processes that only look like it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from ipaddress import ip_address

from ...module_utils._gpu.model import integer
from ...module_utils._shell import Sections, text_of
from .._hadoop.web_addresses import ANY_ADDRESS

_CONTAINER = re.compile(r"container_(e\d+_)?\d+_\d+_\d+_\d+")
_SOCKET = re.compile(r"^([0-9A-F]{8}|[0-9A-F]{32}):([0-9A-F]{4})$", re.MULTILINE)


@dataclass(frozen=True)
class Process:
    pid: int
    # Real, effective, saved and file system.
    uids: frozenset[int]
    arguments: tuple[str, ...]
    # None if we may not read it. It can hold passwords.
    env: dict[str, str] | None = field(repr=False)
    cwd: str | None
    cgroups: str
    # The addresses and ports that it listens on.
    ports: tuple[tuple[str, int], ...]
    ancestors: frozenset[str]
    conf_dir: str | None
    uses_other_conf_dir: bool
    jar: str
    no_new_privileges: bool = False


@dataclass(frozen=True)
class Choice:
    process: Process | None
    # If there are several, none is the daemon.
    matches: tuple[Process, ...]
    # Each look-alike's pid, and why it is not the daemon.
    ignored: tuple[tuple[int, str], ...]


def environment(block: str) -> dict[str, str]:
    return {name: value for name, equals, value in (item.partition("=") for item in block.split("\0")) if equals}


def read_processes(sections: Sections, main_class: str) -> list[Process]:
    pids = [integer(name.removeprefix("status ")) for name in sections if name.startswith("status ")]
    processes = [_process(sections, pid) for pid in pids if pid is not None]
    return [process for process in processes if main_class in process.arguments and process.uids]


def _process(sections: Sections, pid: int) -> Process:
    def part(name: str) -> str:
        return text_of(sections, f"{name} {pid}")

    return Process(
        pid=pid,
        uids=frozenset(map(int, re.findall(r"\d{1,10}", part("status").partition("\n")[0]))),
        arguments=tuple(part("cmdline").split("\0")),
        env=environment(part("environ")) or None,
        cwd=part("cwd") if part("cwd").startswith("/") else None,
        cgroups=part("cgroup"),
        ports=tuple((_address(address), int(port, 16)) for address, port in _SOCKET.findall(part("ports"))),
        ancestors=frozenset(part("ancestors").split()),
        conf_dir=part("conf-dir") or None,
        uses_other_conf_dir=f"elsewhere {pid}" in sections,
        jar=part("jar"),
        no_new_privileges="NoNewPrivs:\t1" in part("status"),
    )


def _address(words: str) -> str:
    """Read an IP address from /proc/net.

    /proc writes an address as 32-bit words, which are little-endian on every machine with NVIDIA's driver.
    """
    address = ip_address(b"".join(bytes.fromhex(words[start : start + 8])[::-1] for start in range(0, len(words), 8)))
    address = getattr(address, "ipv4_mapped", None) or address
    return ANY_ADDRESS if address.is_unspecified else f"[{address}]" if address.version == 6 else str(address)


def choose_daemon(processes: list[Process], main_pid: int | None, trusted_uid: int | None) -> Choice:
    """Choose the unit's main process, or else the one match that the YARN user owns and that is no container."""
    own = {str(process.pid) for process in processes if process.uids == {trusted_uid} or process.pid == main_pid}
    matches, ignored = [], []
    for process in processes:
        if process.uses_other_conf_dir:
            ignored.append((process.pid, "it uses another configuration directory than gpufleet_conf_dir"))
        elif process.pid == main_pid:
            matches.append(process)
        elif str(process.pid) not in own:
            ignored.append((process.pid, f"its owner, uid {max(process.uids)}, is not the YARN user"))
        elif _is_container(process) or process.ancestors & own:
            ignored.append((process.pid, "it runs inside a YARN container"))
        else:
            matches.append(process)
    main = [process for process in matches if process.pid == main_pid]
    return Choice(next(iter(main or (matches if len(matches) == 1 else [])), None), tuple(matches), tuple(ignored))


def _is_container(process: Process) -> bool:
    return "CONTAINER_ID" in (process.env or {}) or bool(_CONTAINER.search(f"{process.cgroups} {process.cwd}"))
