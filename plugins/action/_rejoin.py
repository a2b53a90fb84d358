from __future__ import annotations

from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action.add_host import ActionModule as AddHost

from ..module_utils._options import Spec
from ..plugin_utils._output.results import Result, failed


class ActionModule(AddHost):
    """`add_host` takes a host's variables only one by one, under names that the playbook knows."""

    spec: Spec = {  # noqa: RUF012
        "name": {"type": "str", "required": True},
        "group": {"type": "str", "required": True},
        "variables": {"type": "dict", "default": {}},
    }

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        given = ArgumentSpecValidator(self.spec).validate(dict(self._task.args))
        if given.error_messages:
            return failed(f"gpufleet_resourcemanager_hosts: {given.error_messages[0]}")
        options = given.validated_parameters
        self._task.args = {**(options["variables"] or {}), "name": options["name"], "groups": [options["group"]]}
        return dict(super().run(tmp, task_vars))
