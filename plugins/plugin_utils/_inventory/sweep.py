"""Gives the facts of `gpu_facts` for many hosts at once, outside any play."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from ansible.module_utils.basic import missing_required_lib

from ...module_utils._gpu.gather import SPEC, gather_gpu_facts
from ...module_utils._gpu.health import policy_from
from ...module_utils._options import OptionError, Spec
from ...module_utils._shell import ProbeError, Sections, excerpt, read_sections, script
from .._ansible.variables import validated
from .ssh import Login, Unreachable, run_by_program

Entry = dict[str, Any]
Transport = Callable[[Login, str, bytes, int], bytes]

_LOGIN: Spec = {
    "ansible_host": {"type": "str"},
    "ansible_port": {"type": "int"},
    "ansible_user": {"type": "str"},
    "ansible_ssh_private_key_file": {"type": "str"},
    "ansible_private_key_file": {"type": "str"},
    "ansible_ssh_common_args": {"type": "str", "default": ""},
    "ansible_become": {"type": "bool", "default": False},
}
# The names of a host's variables that the sweep goes by.
VARIABLES = (*_LOGIN, *(f"gpufleet_{name}" for name in SPEC))
# Beyond nvidia-smi's deadline, for the probe's other steps.
_SPARE_SECONDS = 30


def sweep(hosts: Mapping[str, Mapping[str, Any]], options: Mapping[str, Any]) -> dict[str, Entry]:
    """Probe the GPUs of every host. `hosts` has each one's variables. A wrong one fails the sweep before it starts."""
    transport = run_by_program if options["transport"] == "ssh" else _paramiko()
    visits = {name: _Visit(name, variables, options, transport) for name, variables in hosts.items()}
    with ThreadPoolExecutor(options["forks"]) as pool:
        return dict(zip(visits, pool.map(_Visit.result, visits.values()), strict=True))


def _paramiko() -> Transport:
    try:
        from .paramiko_ssh import Paramiko
    except ImportError:
        advice = missing_required_lib("paramiko", reason="to sweep the nodes")
        raise OptionError(f"{advice}. Run `pip install paramiko`, or set `transport: ssh`") from None
    return Paramiko()


class _Visit:
    def __init__(self, name: str, variables: Mapping[str, Any], options: Mapping[str, Any], transport: Transport):
        try:
            self._options = validated(SPEC, {key: variables.get(f"gpufleet_{key}") for key in SPEC})
            policy_from(self._options)
            given = cast(dict[str, Any], validated(_LOGIN, {key: variables.get(key) for key in _LOGIN}))
            arguments = shlex.split(given["ansible_ssh_common_args"])
        except ValueError as error:
            raise OptionError(f"{name}: {error}") from None
        self._transport = transport
        self._command = f"{'sudo -n ' * given['ansible_become']}/bin/sh -s; exit 0"
        self._login = Login(
            address=given["ansible_host"] or name,
            port=given["ansible_port"],
            user=given["ansible_user"],
            key_file=given["ansible_ssh_private_key_file"] or given["ansible_private_key_file"],
            known_hosts=tuple(options["known_hosts"] or ()),
            checks_host_key=options["host_key_checking"],
            arguments=tuple(arguments),
        )

    def result(self) -> Entry:
        try:
            facts = gather_gpu_facts(self._run, self._options)["ansible_facts"]["gpufleet_gpu"]
        except (Unreachable, ProbeError) as error:
            return {"reachable": isinstance(error, ProbeError), "error": str(error), "facts": None}
        return {"reachable": True, "error": None, "facts": facts}

    def _run(self, body: str) -> Sections:
        text = script(self._options["host_root"], body).encode("utf-8", "surrogateescape")
        output = self._transport(self._login, self._command, text, self._options["probe_timeout"] + _SPARE_SECONDS)
        try:
            return read_sections(output)
        except ProbeError as error:
            said = "" if b"gpufleet-mark" in output else excerpt(output[-300:].decode("utf-8", "replace"))
            raise ProbeError(f"{error}: {said}" if said else str(error)) from None
