"""The one way to a host: a shell script, made of the functions in our .sh files."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Protocol

from ...module_utils._shell import Sections

Run = Callable[[str], Sections]


class Channel(Protocol):
    """Runs a script on one host, and gives the sections that it printed."""

    def __call__(self, body: str, *, private: bool = False, is_cleanup: bool = False) -> Sections:
        """Run a script. A cleanup, such as the release of a lock, runs even when ansible-playbook has been killed."""


@cache
def functions(name: str) -> str:
    """Read the shell functions of NAME.sh, which lies beside the Python that uses it."""
    (path,) = Path(__file__).parents[1].glob(f"*/{name}.sh")
    return path.read_text(encoding="utf-8")
