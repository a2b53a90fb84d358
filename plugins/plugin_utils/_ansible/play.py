"""The play, as a task that runs once sees it: its hosts, what they have registered, and a way to any other host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._shell import excerpt
from .._output.artifact import Artifact
from .._output.results import EXPECTED_ERRORS, Failure, HostError, Result, failed, message_of
from .channel import AnsibleChannel
from .host_task import HostTask, module_defaults
from .invocation import playbook_command
from .options import Options
from .other_host import OtherHost, inventory
from .variables import options_from

Answer = TypeVar("Answer")

_SEE_ABOVE = "The run has failed. The lines above say why."


def matching_hosts(pattern: str) -> list[str]:
    """Give the hosts that match a pattern in the whole inventory, whatever --limit says."""
    try:
        return [str(host.name) for host in inventory().get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)]
    except AnsibleError:
        return []


class Play:
    def __init__(self, action: Any, task_vars: dict[str, Any]) -> None:
        self._action, self.variables = action, task_vars
        self._opened: dict[str, OtherHost] = {}
        self.is_check_mode: bool = action._task.check_mode
        self.shows_diff: bool = action._task.diff

    @cached_property
    def hosts(self) -> list[str]:
        return [str(name) for name in self.variables["ansible_play_hosts_all"]]

    @cached_property
    def batch(self) -> list[str]:
        """The hosts that run this task: without those that have failed, or that `serial` keeps for another turn."""
        return [str(name) for name in self.variables["ansible_play_batch"]]

    @cached_property
    def failed_earlier(self) -> list[str]:
        running = set(self.variables["ansible_play_hosts"])
        return [name for name in self.hosts if name not in running]

    @property
    def resourcemanagers(self) -> list[str]:
        """The ResourceManagers' hosts, whatever --limit says."""
        group = self.variable("gpufleet_resourcemanagers") or "resourcemanagers"
        return [str(name) for name in self.variables["groups"].get(group, ())]

    @property
    def workers(self) -> list[str]:
        """The NodeManagers' hosts, whatever --limit says."""
        return matching_hosts(self.variable("gpufleet_nodemanagers") or "nodemanagers")

    def has_host(self, name: str) -> bool:
        return name in inventory().hosts

    def variable(self, name: str) -> Any:
        return self._action._templar.template(self.variables.get(name))

    def command(self, playbook: str, **variables: object) -> str:
        """Give the whole command with which the operator would run that playbook next."""
        return playbook_command(self.variables, playbook, **variables)

    def address_of(self, name: str) -> str:
        return str(self.variables["hostvars"][name].get("ansible_host", name))

    def host_root_of(self, name: str) -> str:
        """Give the directory that holds the host's /dev, without a slash at its end."""
        given = self.variables["hostvars"][name].get("gpufleet_host_root") or self.variable("gpufleet_host_root")
        return str(given or "").strip().rstrip("/")

    def result_of(self, name: str, registered_as: str) -> Mapping[str, Any]:
        """Give what a host has registered, or nothing if it skipped that task."""
        result: Mapping[str, Any] = self.variables["hostvars"][name].get(registered_as) or {}
        return {} if result.get("skipped") else result

    def run_on(
        self, name: str, task: HostTask, work: Callable[[AnsibleChannel, Options], Answer], **given: Any
    ) -> Answer:
        """Do `work` on any host of the inventory, with that host's own options. Raise HostError if it fails."""
        try:
            if name not in self._opened:
                self._opened[name] = OtherHost(name, self._action, self.variables)
            host = self._opened[name]
            options = options_from(task.spec, host.variable, module_defaults(host, task) | given)
            return work(AnsibleChannel(host, options["host_root"]), options)
        except AnsibleConnectionFailure as error:
            raise HostError(name, excerpt(str(error)), is_unreachable=True) from None
        except (AnsibleError, *EXPECTED_ERRORS) as error:
            raise HostError(name, message_of(error)) from None

    def result_on(
        self, name: str, task: HostTask, work: Callable[[AnsibleChannel, Options], Result], **given: Any
    ) -> Result:
        """Like `run_on`, but answer as one item of a task's loop would, with a failure as a result."""
        try:
            return {"changed": False, **self.run_on(name, task, work, **given), "item": name}
        except HostError as error:
            return failed(error.reason) | {"changed": False, "is_unreachable": error.is_unreachable, "item": name}

    def conclude(self, failures: Sequence[Failure] = (), artifact: Artifact | None = None) -> Result:
        """Give the part of a result that publishes the artifact, and that tells the role `_fail` whom to blame.

        A task that runs once cannot fail by itself, since Ansible would book that on the play's first host.
        `failures` is for a later play, and `failures_in_play` for a role, which has only its own play's hosts.
        """
        stats = {"ansible_stats": {"data": artifact, "per_host": False, "aggregate": False}} if artifact else {}
        if not failures:
            return {"failures": {}, "failures_in_play": {}, **stats}
        controller = str(inventory().get_host("localhost").name)
        # One pattern at a time: Ansible's cache would take a list of two for "all" restricted to the controller.
        hosts = [host for name in ("all", controller) for host in inventory().get_hosts(name, ignore_restrictions=True)]
        in_limit = {str(host.name) for host in hosts} - set(self.failed_earlier)
        return {
            "failures": _booked(failures, in_limit, [controller] if controller in in_limit else self.batch),
            "failures_in_play": _booked(failures, self.batch, self.batch),
            **stats,
        }

    def close(self) -> None:
        for host in self._opened.values():
            with suppress(AnsibleError):
                host.close()


def _booked(failures: Sequence[Failure], available: Iterable[str], substitutes: Iterable[str]) -> dict[str, str]:
    """Give each failing host's message. A failure whose host is not available falls to the substitutes."""
    names, booked = set(available), dict[str, str]()
    for failure in failures:
        if failure.host in names:
            booked[failure.host] = f"{booked.get(failure.host, '')} {failure.message}".lstrip()
    if any(failure.host not in names for failure in failures):
        booked = dict.fromkeys(substitutes, _SEE_ABOVE) | booked
    return booked
