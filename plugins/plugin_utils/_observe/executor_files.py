"""The native executor's own configuration file, and who owns the way to it."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from functools import cached_property

from ...module_utils._shell import Sections, command, text_of
from .._hadoop.executor_cfg import NAME, ExecutorCfg, parse_executor_cfg
from .._hadoop.files import Absence
from .daemon_user import DaemonUser


@dataclass(frozen=True)
class ExecutorFile:
    path: str
    # With every symbolic link resolved, as the executor checks it.
    real_path: str
    content: bytes | Absence

    @cached_property
    def cfg(self) -> ExecutorCfg | Absence:
        return self.content if isinstance(self.content, Absence) else parse_executor_cfg(self.path, self.content)


def candidates(chosen: str | None, program: str | None, conf_dir: str) -> list[str]:
    """List the places where container-executor.cfg may be.

    The place is compiled into the executor; by default it is ../etc/hadoop from its own directory.
    """
    beside = [posixpath.normpath(f"{program}/../../etc/hadoop/{NAME}")] if program else []
    return [chosen] if chosen else [*beside, f"{conf_dir}/{NAME}"]


def request(paths: list[str], seconds: int) -> str:
    return command("bounded", seconds, "read_executor_cfg", *paths)


def read_executor_file(user: DaemonUser, sections: Sections) -> ExecutorFile | None:
    if "executor-cfg" not in sections:
        return None
    path = sections["executor-cfg"].text
    content = next(user.contents(sections, "executor-cfg"))
    if content is Absence.DENIED:
        # The executor reads it as root.
        content = Absence.DENIED_TO_US
    return ExecutorFile(path, text_of(sections, "executor-cfg-real") or path, content)
