"""Looks names up as the daemon's host does."""

from __future__ import annotations

import re

from ...module_utils._shell import ProbeError, command, text_of
from .daemon import Daemon

ADDRESS = re.compile(r"[0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F:.]*")


def addresses_of(daemon: Daemon, hosts: list[str]) -> dict[str, str]:
    """Give the first address of each name, which is the one that Hadoop goes by."""
    look_up = """look_up() { for name; do echo "$name $(getent ahosts -- "$name" | head -n 1)"; done; }\n"""
    names = [host for host in hosts if not ADDRESS.fullmatch(host)]
    reply = (
        daemon.user.run(look_up + command("bounded", 60, "section", "addresses", "look_up", *names)) if names else {}
    )
    if names and ("addresses" not in reply or reply["addresses"].status is None):
        raise ProbeError("the addresses of the hosts that Hadoop's files name could not be looked up in 60 s")
    return {words[0]: words[1] for line in text_of(reply, "addresses").splitlines() if len(words := line.split()) > 1}
