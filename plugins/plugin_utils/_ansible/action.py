"""What the collection's action plugins share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible.utils.unsafe_proxy import wrap_var

from ...module_utils._cluster.view import ClusterUnavailable
from ...module_utils._options import OptionError, Spec
from ...module_utils._shell import ProbeError
from .._hadoop.files import ConfigError
from .._output.artifact import slice_name
from .._output.lines import ERROR, WARNING, Line, counted, grouped, messages
from .._output.results import Refusal, Result, failed
from .channel import AnsibleChannel
from .options import Options
from .variables import is_unset, validated

_COLOURS = {ERROR: "red", WARNING: "yellow"}


class FleetAction(ActionBase):
    """Fills each option from its `gpufleet_` variable, and keeps the result from being templated."""

    spec: ClassVar[Spec]
    # These belong to one use of a task, and have no variable.
    task_only: ClassVar[frozenset[str]] = frozenset()

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        try:
            result = self.perform(self._options(task_vars or {}), task_vars or {})
        # As results, since Ansible does not apply `failed_when` to an exception.
        except ConfigError as error:
            result = failed(error.with_fix)
        except Refusal as refusal:
            result = failed(f"Nothing was changed: {str(refusal).rstrip('.')}.")
        except (OptionError, ProbeError, ClusterUnavailable) as error:
            result = failed(str(error))
        # Before ansible-core 2.19, braces in a host's text would otherwise run on the controller.
        return dict(wrap_var({"changed": False, **result}))

    def channel(self, options: Options) -> AnsibleChannel:
        return AnsibleChannel(self, options["host_root"])

    def show(self, lines: list[Line]) -> None:
        for text, severity in lines:
            Display().display(text, color=_COLOURS.get(severity or ""))

    def matching_hosts(self, pattern: str, task_vars: dict[str, Any]) -> list[str]:
        """In the whole inventory, whatever --limit says."""
        lookup = self._shared_loader_obj.lookup_loader.get(
            "ansible.builtin.inventory_hostnames", loader=self._loader, templar=self._templar
        )
        return [str(name) for name in lookup.run([pattern], task_vars)]

    def part(self, options: Options, task_vars: Mapping[str, Any]) -> str | None:
        return slice_name(task_vars["ansible_play_hosts_all"], is_sliced=options["sliced"])

    def failure(self, subject: str, counts: Mapping[str, int], fail_on: str) -> Result | None:
        """A failed result, if there are findings at that severity or above."""
        failing = sum(counts[severity] for severity in {ERROR: [ERROR], WARNING: [ERROR, WARNING]}.get(fail_on, []))
        message = f"{subject} has {counted(failing, 'finding')} at or above gpufleet_fail_on={fail_on}."
        return failed(message) if failing else None

    def _options(self, task_vars: dict[str, Any]) -> Options:
        given = {
            name: self._variable(f"gpufleet_{name}", task_vars) for name in self.spec if name not in self.task_only
        }
        return validated(
            self.spec, given | {name: value for name, value in self._task.args.items() if not is_unset(value)}
        )

    def _variable(self, name: str, task_vars: dict[str, Any]) -> Any:
        # A delegated task works on the delegate, and so takes that host's settings.
        delegated = (
            task_vars.get("ansible_delegated_vars", {}).get(self._task.delegate_to)
            if self._requires_connection
            else None
        )
        if delegated is None:
            return self._templar.template(task_vars.get(name))
        return self._templar.copy_with_new_env(available_variables=delegated).template(delegated.get(name))


class ChangingAction(FleetAction):
    """A task that changes a host. Check mode plans exactly as a real run does, and stops there."""

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        raise NotImplementedError

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        try:
            result = self.change(options, task_vars, dry_run=self._task.check_mode or options.get("plan_only", False))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        if options.get("plan_only"):
            return result | {"changed": False, "diff": []}
        host = self._task.delegate_to or task_vars["inventory_hostname"]
        self.show(list(grouped([(host, text) for text in messages(result)], WARNING)))
        return result if self._task.diff else result | {"diff": []}
