"""Who started this run, and the command with which they would start another."""

from __future__ import annotations

import getpass
import json
import re
import shlex
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible import context
from ansible.parsing.splitter import parse_kv

from ...module_utils._options import BUDGET, NM_RESTART, RM_RESTART
from ...module_utils._shell import excerpt

_FLAGS = {"become": "--become", "become_ask_pass": "-K", "ask_pass": "-k", "ask_vault_pass": "--ask-vault-pass"}
_VALUES = {"remote_user": "-u", "private_key_file": "--private-key"}
_LISTS = {"vault_ids": "--vault-id", "vault_password_files": "--vault-password-file"}
# The variables that describe the cluster, and so hold for the next run too. A consent is for one run.
_LASTING = {
    f"gpufleet_{name}"
    for name in (*NM_RESTART, *RM_RESTART, *BUDGET, "nodemanagers", "resourcemanagers", "manage_config")
    if name != "allow_killing_containers"
}


def who(task_vars: Mapping[str, Any]) -> str:
    """Name the person or schedule behind this run, for our records."""
    if job := task_vars.get("awx_job_id"):
        starter = task_vars.get("awx_user_name") or task_vars.get("awx_schedule_name") or "AWX"
        return excerpt(f"{starter} (AWX job {job})", 100)
    return excerpt(f"{getpass.getuser()}@{socket.gethostname()}", 100)


def playbook_command(task_vars: Mapping[str, Any], playbook: str, **variables: object) -> str:
    """Give the whole command that runs one of our playbooks on this run's inventory, with these variables."""
    own = {f"gpufleet_{name}": value for name, value in variables.items()}
    if task_vars.get("awx_job_id"):
        settings = " ".join(_assignment(name, value) for name, value in own.items())
        return excerpt(f"launch the job template for {playbook}{settings and f' with {settings}'}", 4000)
    words = ["ansible-playbook"]
    for source in task_vars.get("ansible_inventory_sources", ()):
        words += ["-i", _short(str(source))]
    words += [*_login_arguments(context.CLIARGS), f"gpufleet.yarn.{playbook}"]
    for extra in (*_lasting_extras(context.CLIARGS), *(_assignment(name, value) for name, value in own.items())):
        words += ["-e", extra]
    return "".join(character if character.isprintable() else "?" for character in shlex.join(words))


def _login_arguments(given: Mapping[str, Any]) -> Iterator[str]:
    yield from (flag for name, flag in _FLAGS.items() if given.get(name))
    for name, flag in _VALUES.items():
        yield from (flag, str(given[name])) if given.get(name) else ()
    for name, flag in _LISTS.items():
        yield from (word for value in given.get(name) or () for word in (flag, _short(str(value))))


def _lasting_extras(given: Mapping[str, Any]) -> Iterator[str]:
    """Give the -e arguments to repeat. Only our own variables are written out, since others may be passwords."""
    for text in map(str, given.get("extra_vars") or ()):
        if text.startswith("@"):
            yield text
            continue
        values = yaml.load(text, yaml.BaseLoader) if text.startswith("{") else parse_kv(text)
        yield from (_assignment(name, value) for name, value in values.items() if name in _LASTING)


def _assignment(name: str, value: object) -> str:
    """Write one variable for -e, which splits `name=value` at spaces."""
    is_word = not isinstance(value, (list, dict)) and re.fullmatch(r"[\w.,:/%@+-]+", str(value))
    return f"{name}={value}" if is_word else json.dumps({name: value})


def _short(path: str) -> str:
    return path.removeprefix(f"{Path.cwd()}/")
