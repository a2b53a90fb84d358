"""What the collection's action plugins share."""

from __future__ import annotations

from contextlib import closing
from typing import Any, ClassVar

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.unsafe_proxy import wrap_var

from ...module_utils._options import Spec
from ...module_utils._shell import excerpt
from .._output.lines import ERROR, WARNING, grouped, messages, paragraph
from .._output.results import EXPECTED_ERRORS, Result, failed, failures_of, message_of
from .channel import AnsibleChannel
from .display import show
from .host_task import HostTask, module_defaults
from .misspelt import misspelt_lines
from .options import Options
from .other_host import extra_variables
from .play import Play
from .variables import options_from

# Ansible prints a failed result whole, and people cannot read these parts.
_PACKED = ("report", "order", "diff", "acts")
# Of a failed Apply, Release needs no more than these.
_KEPT_ON_FAILURE = ("failed", "msg", "changed", "restarted", "is_settled")


class FleetAction(ActionBase):
    """Fills each option from its `gpufleet_` variable, and keeps the result from being templated."""

    spec: ClassVar[Spec]
    # For a private task: the public one whose `module_defaults` it takes.
    public_name: ClassVar[str | None] = None

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        # Before ansible-core 2.19, braces in a host's text would otherwise run on the controller.
        return dict(wrap_var({"changed": False, **self.answer(task_vars or {})}))

    def answer(self, task_vars: dict[str, Any]) -> Result:
        """Perform the task. An error becomes a result, since Ansible does not apply `failed_when` to an exception."""
        try:
            return self.perform(self.options(task_vars), task_vars)
        except EXPECTED_ERRORS as error:
            return failed(message_of(error))

    def channel(self, options: Options) -> AnsibleChannel:
        return AnsibleChannel(self, options["host_root"])

    def options(self, task_vars: dict[str, Any]) -> Options:
        # A task that a user delegates works on the delegate, and so takes that host's settings.
        delegated = task_vars.get("ansible_delegated_vars", {}).get(self._task.delegate_to)
        templar, variables = self._templar, task_vars
        if delegated is not None and self._requires_connection:
            templar, variables = templar.copy_with_new_env(available_variables=delegated), delegated
        arguments = module_defaults(self, HostTask(self.spec, self.public_name)) | self._task.args
        return options_from(self.spec, lambda name: templar.template(variables.get(name)), arguments)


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
            result |= {"changed": False, "diff": []}
        else:
            show(grouped([(self.host_name(task_vars), text) for text in messages(result)], WARNING))
        if result.get("failed"):
            return {key: value for key, value in result.items() if key not in _PACKED}
        return result if self._task.diff else result | {"diff": []}

    def host_name(self, task_vars: dict[str, Any]) -> str:
        return str(self._task.delegate_to or task_vars["inventory_hostname"])


class ApplyingAction(ChangingAction):
    """The private task Apply, whose result is for Release."""

    public_name = "node_service"

    def answer(self, task_vars: dict[str, Any]) -> Result:
        try:
            result = super().answer(task_vars)
        # As a failure, since Ansible would not run Release for a host that is unreachable.
        except AnsibleConnectionFailure as error:
            message = (
                f"The connection was lost. A change that has begun ends by itself; run again. {excerpt(str(error))}"
            )
            return failed(message) | {"is_unreachable": True}
        return {key: result[key] for key in _KEPT_ON_FAILURE if key in result} if result.get("failed") else result


class ObservingAction(FleetAction):
    """A private task that looks at one host. It never fails: Claim decides what a host without an answer means."""

    def answer(self, task_vars: dict[str, Any]) -> Result:
        try:
            result = super().answer(task_vars)
            self._remove_tmp_path(self._connection._shell.tmpdir)
        except AnsibleConnectionFailure as error:
            return {"error": f"it cannot be reached: {excerpt(str(error), 300)}", "is_unreachable": True}
        except AnsibleError as error:
            return {"error": excerpt(str(error))}
        return {"error": result["msg"]} if result.get("failed") else result


class ClusterAction(FleetAction):
    """A private task that runs once for the play, and reaches the hosts that it needs by itself."""

    _requires_connection = False
    # The options that it reads from each host that it reaches, for the roles' generated argument specs.
    host_spec: ClassVar[Spec] = {}
    # Otherwise the role `_fail` does, on the hosts at fault.
    fails_by_itself: ClassVar[bool] = False
    # Whether it is the first such task of its run, and so warns of misspelt variables.
    opens_run = False

    def coordinate(self, play: Play, options: Options) -> Result:
        raise NotImplementedError

    def answer(self, task_vars: dict[str, Any]) -> Result:
        show(misspelt_lines(extra_variables()) if self.opens_run else ())
        with closing(Play(self, task_vars)) as play:
            try:
                return self.coordinate(play, self.options(task_vars))
            except EXPECTED_ERRORS as error:
                if self.fails_by_itself:
                    return failed(message_of(error))
                show(paragraph(message_of(error), ERROR))
                return play.conclude(failures_of(error))
