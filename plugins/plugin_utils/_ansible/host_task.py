"""Work that a role does on a host, and the defaults that a user's play gives it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...module_utils._options import Spec
from .variables import TASK_ONLY

_GROUP = "group/gpufleet.yarn.host"


@dataclass(frozen=True)
class HostTask:
    spec: Spec
    # The public task that does the same work. A play's `module_defaults` for it hold within the roles too.
    public_name: str | None = None


def module_defaults(action: Any, task: HostTask) -> dict[str, Any]:
    """Give the options that `module_defaults` sets for the task's public name, or for the group of our tasks."""
    found: dict[str, Any] = {}
    for key in (_GROUP, f"gpufleet.yarn.{task.public_name}") if task.public_name else ():
        for level in action._task.module_defaults or ():
            found |= action._templar.template(level.get(key, {}))
    return {name: value for name, value in found.items() if name in task.spec and name not in TASK_ONLY}
