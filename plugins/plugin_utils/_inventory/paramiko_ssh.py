"""The sweep's way over SSH within our own process."""

from __future__ import annotations

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import paramiko

from ...module_utils._shell import OUTPUT_LIMIT, excerpt
from .known_hosts import Key, KnownHosts
from .ssh import CONNECT_SECONDS, Login, Unreachable

_USUAL_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_MOST_OUTPUT = 8 * OUTPUT_LIMIT
_Loaded = TypeVar("_Loaded")

# Each failure is told with its host; paramiko would add a traceback.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def _once(load: Callable[[Any], _Loaded]) -> Callable[[Any], _Loaded]:
    cached, lock = cache(load), threading.Lock()

    def shared(argument: Any) -> _Loaded:
        with lock:
            return cached(argument)

    return shared


class Paramiko:
    """For one sweep, in which each file is read once."""

    def __init__(self) -> None:
        self._known_hosts = _once(KnownHosts)
        self._private_key = _once(_private_key)

    def __call__(self, login: Login, command: str, script: bytes, seconds: int) -> bytes:
        try:
            with paramiko.SSHClient() as client:
                self._connect(client, login)
                return _run(client, command, script, seconds)
        except (paramiko.SSHException, OSError, EOFError, UnicodeError) as error:
            raise Unreachable(excerpt(str(error)) or "the connection was lost") from None

    def _connect(self, client: paramiko.SSHClient, login: Login) -> None:
        port = login.port or 22
        name = login.address if port == 22 else f"[{login.address}]:{port}"
        known = self._known_hosts(login.known_hosts or _USUAL_KNOWN_HOSTS).keys_of(name)
        client.set_missing_host_key_policy(_HostKeyCheck(known if login.checks_host_key else None))
        connection = socket.create_connection((login.address, port), CONNECT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def transport(*arguments: Any, **keywords: Any) -> paramiko.Transport:
            made = paramiko.Transport(*arguments, **keywords)
            # A host has keys of several types, and must show one of a type that we know for it.
            kinds = {kind.replace("ssh-rsa", "rsa-sha2-512") for kind, _ in known}
            options = made.get_security_options()
            options.key_types = sorted(options.key_types, key=lambda kind: kind not in kinds)
            return made

        client.connect(
            login.address,
            port,
            login.user,
            pkey=self._private_key(login.key_file) if login.key_file else None,
            look_for_keys=not login.key_file,
            sock=connection,
            timeout=CONNECT_SECONDS,
            banner_timeout=CONNECT_SECONDS,
            auth_timeout=CONNECT_SECONDS,
            transport_factory=transport,
        )


class _HostKeyCheck(paramiko.MissingHostKeyPolicy):
    """The client is given no keys, so it asks here each time, before it logs in."""

    def __init__(self, known: list[Key] | None) -> None:
        self._known = known

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if self._known is not None and (key.get_name(), key.get_base64()) not in self._known:
            fault = "differs from the one in" if self._known else "is not in"
            raise paramiko.SSHException(f"the host key of {hostname} {fault} known_hosts")


def _private_key(path: str) -> paramiko.PKey | None:
    # One with a passphrase is left to the agent.
    with suppress(TypeError):
        try:
            return paramiko.PKey.from_path(os.path.expanduser(path))
        except ValueError as error:
            raise paramiko.SSHException(f"{path} is no private key: {error}") from None
    return None


def _run(client: paramiko.SSHClient, command: str, script: bytes, seconds: int) -> bytes:
    deadline, output, transport = time.monotonic() + seconds, bytearray(), client.get_transport()
    assert transport is not None
    # paramiko waits without end for the answer to a request.
    watchdog = threading.Timer(seconds, transport.close)
    watchdog.start()
    try:
        with suppress(paramiko.SSHException, EOFError, OSError):
            channel = transport.open_session()
            channel.set_combine_stderr(True)
            channel.exec_command(command)
            # A shell that is refused, as by sudo, reads nothing, and has said why.
            with suppress(OSError):
                channel.sendall(script)
                channel.shutdown_write()
            while len(output) < _MOST_OUTPUT and (data := channel.recv(1 << 20)):
                output += data
    finally:
        watchdog.cancel()
    if time.monotonic() >= deadline:
        raise Unreachable(f"it did not answer in {seconds} s")
    return bytes(output)
