"""Runs a shell script on a host, over the play's own connection."""

from __future__ import annotations

import base64
import multiprocessing
import os
import re
import shlex
from typing import Any

from ...module_utils._shell import ProbeError, Sections, excerpt, read_sections, script

_ENCODED = re.compile(r"^gpufleet-base64\r*$([A-Za-z0-9+/=\s]*)^gpufleet-end", re.MULTILINE)


class AnsibleChannel:
    """Runs probes for an action plugin. It alone uses ActionBase's underscored methods, as `raw` and `script` do."""

    def __init__(self, action: Any, host_root: str) -> None:
        self._action = action
        self._host_root = host_root
        connection = action._connection
        # `su` asks for its password on a terminal, and a terminal cannot carry a script.
        self._needs_terminal = not connection.has_pipelining or not getattr(connection.become, "pipelining", True)

    def __call__(self, body: str, *, private: bool = False, is_cleanup: bool = False) -> Sections:
        """Run a script. A private one holds files' contents, and must not show in the host's process list."""
        if not is_cleanup:
            _end_if_orphaned()
        text = script(self._host_root, body)
        shell = f"{self._action._compute_environment_string()} {self._action._play_context.executable or '/bin/sh'}"
        if not self._needs_terminal:
            reply = self._execute(f"{shell} -s", text.encode("utf-8", "surrogateescape"))
            # What sudo says under `requiretty`.
            self._needs_terminal = "gpufleet-mark" not in reply["stdout"] and "tty" in reply["stderr"]
            output = reply["stdout"].encode("utf-8", "surrogateescape")
        if self._needs_terminal:
            # A terminal would change the line ends in files.
            source = shlex.quote(self._upload(text)) if private else f"-c {shlex.quote(text)}"
            reply = self._execute(f"echo; echo gpufleet-base64; {shell} {source} | base64; echo gpufleet-end")
            encoded = _ENCODED.search(reply["stdout"])
            output = base64.b64decode(encoded[1]) if encoded else b""
        try:
            return read_sections(output)
        except ProbeError as error:
            # Once the probe has started, stdout may hold Hadoop's files.
            said = excerpt(reply["stderr"] + ("" if b"gpufleet-mark" in output else " " + reply["stdout"]))
            raise ProbeError(f"{error}: {said}" if said else str(error)) from None

    def _upload(self, text: str) -> str:
        """Upload a script into Ansible's own temporary directory, which is removed after the task."""
        directory = self._action._connection._shell.tmpdir or self._action._make_tmp_path()
        path: str = self._action._transfer_data(f"{directory}/gpufleet.sh", text)
        self._action._fixup_perms2([directory, path], execute=False)
        return path

    def _execute(self, command: str, script_input: bytes | None = None) -> dict[str, str]:
        shell = self._action._play_context.executable or "/bin/sh"
        # Exit status 255 would read as a lost connection.
        wrapped = f"{shell} -c {shlex.quote(command + '; exit 0')}"
        reply: dict[str, str] = self._action._low_level_execute_command(
            wrapped, in_data=script_input, encoding_errors="surrogateescape"
        )
        return reply


def _end_if_orphaned() -> None:
    """End this worker process if ansible-playbook is dead. It would otherwise go on changing hosts, unseen."""
    playbook = multiprocessing.parent_process()
    if playbook and os.getppid() != playbook.pid:
        raise SystemExit(1)
