"""The files that safe mode installs on a ResourceManager's host."""

from __future__ import annotations

import io
import json
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

from ...module_utils._safe_mode.episode import Episode
from ...module_utils._shell import TOOLS, command
from .._ansible.options import Options
from .._observe.channel import functions
from .._observe.daemon import Daemon
from .._settings.host_files import Places, render
from .._transaction.transaction import Hooks, daemon_variables

GUARD_UNIT = "gpufleet-safe-mode.service"
_SOURCES = (
    "_shell.py",
    "_xml_edit.py",
    "_xml_encoding.py",
    "_options.py",
    "_cluster/*.py",
    "_safe_mode/*.py",
)
_MAIN = "import sys\nfrom gpufleet._safe_mode.main import main\nsys.exit(main(sys.argv[1:]))\n"
_YARN_SECONDS = 60


def guard_command(options: Options, *arguments: str) -> list[str]:
    return [options["rm_python"], "-I", "-S", f"{options['state_dir']}/bin/guard.pyz", options["state_dir"], *arguments]


def program() -> bytes:
    """Build the guard's zip file. It has the same bytes each time, so that a second run changes nothing."""
    source = Path(__file__).parents[2] / "module_utils"
    texts = {"__main__.py": _MAIN} | {
        f"gpufleet/{package}__init__.py": "" for package in ("", "_cluster/", "_safe_mode/")
    }
    for path in (path for pattern in _SOURCES for path in sorted(source.glob(pattern))):
        texts[f"gpufleet/{path.relative_to(source)}"] = path.read_text("utf-8")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in texts.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()


def library(daemon: Daemon, options: Options) -> bytes:
    assert daemon.user.account is not None
    variables = daemon_variables(daemon, options) | {
        "work": options["state_dir"],
        "seconds": _YARN_SECONDS,
        "look_alikes": "",
    }
    shell = TOOLS + "".join(map(functions, ("user", "survey", "write", "transaction")))
    return render("safe-mode.sh.j2", variables=variables, library=shell, user=daemon.user.account.name).encode()


def units(daemon: Daemon, options: Options) -> dict[str, bytes]:
    places = Places.of(daemon, options["state_dir"])
    texts = {
        f"{places.unit_dir}/{GUARD_UNIT}": render("guard.service.j2", command=guard_command(options, "hook")),
        f"{places.unit_dir}/{places.unit}.d/gpufleet-safe-mode.conf": render(
            "guard-drop-in.conf.j2", guard_unit=GUARD_UNIT
        ),
    }
    return {path: text.encode() for path, text in texts.items()} if places.unit else {}


# Harmless, and only for an admin. Without rmadmin a hold could not be lifted.
TRY_RMADMIN = "yarn rmadmin -refreshUserToGroupsMappings"


def safe_mode_hooks(options: Options, episode: Episode, *, is_up: bool, in_store: bool = False) -> Hooks:
    # The guard must not inherit the transaction's lock.
    begin = f"{command(*guard_command(options, 'begin', json.dumps(asdict(episode)))).strip()} 2>&1 9>&-"
    hooks = Hooks(prepare=TRY_RMADMIN if is_up else "yarn version")
    # A store takes the hold only from a running daemon.
    return replace(hooks, check_before_stop=begin) if in_store else replace(hooks, while_stopped=begin)
