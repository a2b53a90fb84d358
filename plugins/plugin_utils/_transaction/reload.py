"""Keeps our `systemctl daemon-reload` from taking the GPUs of running Docker containers."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._shell import STEP_SECONDS, ProbeError, command, excerpt, text_of
from .._observe.channel import Channel
from .._observe.docker import docker_functions
from .transaction import FileChange


def reload_hazard(host: Channel, changes: Iterable[FileChange]) -> str | None:
    """Say which containers the reload for these changes could harm, if any. transaction.sh asks again."""
    if not any(change.is_unit for change in changes):
        return None
    sections = host(docker_functions() + command("bounded", STEP_SECONDS, "section", "exposed", "exposed_to_reload"))
    if "exposed" not in sections or sections["exposed"].status is None:
        raise ProbeError(f"Docker's cgroups could not be read in {STEP_SECONDS} s; run again")
    if not (exposed := text_of(sections, "exposed").split()):
        return None
    return (
        "a unit file changes, and under Docker's systemd cgroup driver `systemctl daemon-reload` can take the GPUs "
        f"from these Docker containers: {excerpt(', '.join(exposed))}"
    )
