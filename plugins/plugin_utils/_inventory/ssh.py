"""What both of the sweep's ways over SSH share, and the way through the `ssh` program."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass

from ...module_utils._shell import excerpt

CONNECT_SECONDS = 10


class Unreachable(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Login:
    address: str
    port: int | None
    user: str | None
    key_file: str | None
    known_hosts: tuple[str, ...]
    checks_host_key: bool
    # For the `ssh` program alone.
    arguments: tuple[str, ...]


def run_by_program(login: Login, command: str, script: bytes, seconds: int) -> bytes:
    """Run a script with the `ssh` program. Give its output, and then its errors."""
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": CONNECT_SECONDS,
        "StrictHostKeyChecking": "yes" if login.checks_host_key else "no",
        "UserKnownHostsFile": " ".join(f'"{path}"' for path in login.known_hosts),
        "Port": login.port,
        "IdentityFile": login.key_file and f'"{os.path.expanduser(login.key_file)}"',
    }
    words = [word for name, value in options.items() if value for word in ("-o", f"{name}={value}")]
    words += [*login.arguments, *(("-l", login.user) if login.user else ()), "-T", "--", login.address, command]
    try:
        done = subprocess.run(["ssh", *words], input=script, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Unreachable(f"it did not answer in {seconds} s") from None
    except OSError as error:
        raise Unreachable(f"the program ssh cannot be run: {error}") from None
    if done.returncode == 255:
        raise Unreachable(excerpt(done.stderr[-300:].decode("utf-8", "replace"), 300))
    return done.stdout + done.stderr
