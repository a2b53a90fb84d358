"""Who started this run."""

from __future__ import annotations

import getpass
import socket
from collections.abc import Mapping
from typing import Any

from ...module_utils._shell import excerpt


def who(task_vars: Mapping[str, Any]) -> str:
    """Name the person or schedule behind this run, for our records."""
    if job := task_vars.get("awx_job_id"):
        starter = task_vars.get("awx_user_name") or task_vars.get("awx_schedule_name") or "AWX"
        return excerpt(f"{starter} (AWX job {job})", 100)
    return excerpt(f"{getpass.getuser()}@{socket.gethostname()}", 100)
