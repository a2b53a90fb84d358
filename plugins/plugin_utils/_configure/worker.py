"""Brings one worker's files, scripts and NodeManager to what its GPUs call for."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import cached_property

from ...module_utils._options import CONFIGURE, DRIVER_WAIT, ISOLATION, NM_RESTART, Spec
from .._ansible.options import Options
from .._audit.rules.running import changed_settings
from .._hadoop import executor, keys
from .._hadoop.configuration import Configuration, differing
from .._hadoop.files import ConfigError
from .._hadoop.nodemanager_start import uses_gpu_plugin
from .._hadoop.services import recovery_gaps
from .._hadoop.startup import Startup
from .._ledger.changes import NodeChange
from .._ledger.node_report import check_change_is_for, node_report
from .._observe.channel import Channel
from .._observe.daemon import manages_files
from .._observe.node_state import observe_node
from .._output.results import Result
from .._records.documents import pack, unpack
from .._records.node import NO_MARKS, Pending, Record, timestamp
from .._settings import executor_changes, settings
from .._settings.gpu_choice import GpuChoice, choose_gpus
from .._settings.settings import Wanted, values_to_set
from .._settings.worker_plan import WorkerPlanner
from .._transaction.host_plan import HostPlan, apply, retry_when_overtaken
from .._transaction.nodemanager_restart import Terms, Wait, is_left_stopped, plan_restart
from .._transaction.transaction import Hooks, Phase
from .acts import acts_of

WORKER_SPEC: Spec = {
    **NM_RESTART,
    **CONFIGURE,
    **DRIVER_WAIT,
    **ISOLATION,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "reserved_gpus": {"type": "list", "elements": "str"},
    "properties": {"type": "dict", "default": {}},
    "node_resources": {"type": "dict", "default": {}},
    "nm_port": {"type": "int", "default": 45454},
    "recovery_dir": {"type": "str"},
    "allow_executor_change": {"type": "bool", "default": False},
    "rm_knows_gpus": {"type": "bool", "default": False},
    "order": {"type": "str"},
}
_EXECUTOR_EFFECT = (
    "LinuxContainerExecutor changes the user of every job on the node, CPU jobs too: they run as their submitter "
    "under Kerberos, and otherwise as nobody."
)


def configure_worker(host: Channel, options: Options, *, dry_run: bool) -> Result:
    """Plan one worker's change, and make it unless this is a dry run."""
    return retry_when_overtaken(host, options, lambda: _configure(host, options, dry_run=dry_run))


def _configure(host: Channel, options: Options, *, dry_run: bool) -> Result:
    node = observe_node(host, options)
    if options["order"]:
        check_change_is_for(node, unpack(NodeChange, options["order"]))
    planner = _Configuration(node, options)
    plan = planner.absent() if options["state"] == "absent" else planner.present()
    result = apply(host, plan, options, dry_run=dry_run)
    result["acts"] = acts_of(plan, options["state_dir"]) if result["changed"] else []
    was_written = result["changed"] and not (dry_run or result.get("failed"))
    report = node_report(node, planner.new_record if was_written else planner.record, settled=was_written)
    return result | {"awaits_empty_node": planner.awaits_empty_node, "report": pack(report)}


class _Configuration(WorkerPlanner):
    awaits_empty_node = False

    def present(self) -> HostPlan:
        gpus, root = self.gpus, self.cgroup_root
        facts = {
            "gpus": len(gpus.devices) if gpus else 0,
            "size": gpus.size if gpus else 0,
            "resource_types": self.types,
        }
        plan = HostPlan(self.daemon, warnings=list(gpus.warnings) if gpus else [], facts=facts)
        if not manages_files(self.daemon, self.options):
            return replace(plan, values_to_set=self._advice())

        self.site.apply(self._wanted())
        # The user's properties may name a health script of the site's.
        self.site.apply(settings.health_settings(self.new_files()[1], self.places.health_script))
        if gpus:
            self.site.list_gpus(gpus.listing)
        start = self.predict_start(plan, root, gpus)
        after = self.new_files()[1]
        if executor.is_linux(after) and not executor.is_linux(self.node.in_force):
            plan.effects["gpufleet_allow_executor_change"] = _EXECUTOR_EFFECT
        self._decide(plan, after, start, fixes_kill_mode=self.places.unit is not None)
        self._install(plan, after)
        return plan

    @property
    def types(self) -> list[str]:
        return [*self.options["resource_types"], *self.options["node_resources"]]

    @property
    def cgroup_root(self) -> str | None:
        """The directory that holds the devices controller, or None where GPUs are not to be isolated."""
        has_cards = self.gpus and (self.gpus.baseline or self.node.health.gpus)
        if self.gpus and ((self.options["isolation"] and has_cards) or executor.is_linux(self.node.config)):
            return settings.cgroup_root(self.node.config, self.daemon.mounts, self.options["host_root"])
        return None

    def _wanted(self) -> list[Wanted]:
        config, root = self.node.config, self.cgroup_root
        return [
            *settings.type_settings(config, self.types),
            *settings.static_amounts(self.options["node_resources"]),
            *(settings.gpu_plugin_settings(config, self.nvidia_smi) if self.gpus else ()),
            *(settings.isolation_settings(config, root) if root else ()),
            *settings.recovery_settings(config, self.options),
            *settings.users_properties(self.options["properties"]),
        ]

    def _advice(self) -> dict[str, str | None]:
        listing = [Wanted(keys.DEVICES, self.gpus.listing)] if self.gpus else []
        root, hierarchy = self.cgroup_root, executor.hierarchy(self.node.config)
        in_cfg = executor_changes.advice(
            self.worker.executor_file, executor_changes.gpu_values(root, hierarchy) if root else {}
        )
        return values_to_set(self.node.extended, [*self._wanted(), *listing]) | in_cfg

    def _install(self, plan: HostPlan, after: Configuration) -> None:
        gpus, root = self.gpus, self.cgroup_root
        cgroup = (f"{root}/devices", settings.plain_hierarchy(after)) if root else None
        # Without recovery, containers that outlive a crash would keep GPUs that YARN takes for free.
        spares = not plan.pending or not recovery_gaps(self.node.in_force)
        plan.changes += self.own_changes(self.scripts(after, cgroup, spares_containers=spares), Phase.EARLY)
        # Until yarn-site.xml includes our list, a boot must not deny the GPUs that it leaves out.
        at_boot = gpus if self.has_our_list or self.files_are_ahead or not plan.pending else None
        plan.changes[:0] = self.record_changes(self._record(plan), at_boot, Phase.STOPPED)
        plan.hooks = self.hooks(plan, after, gpus, cgroup)
        if gpus and not self.places.unit:
            plan.warnings.append(self.places.boot_advice)

    def absent(self) -> HostPlan:
        if not manages_files(self.daemon, self.options):
            return HostPlan(self.daemon)
        if self.node.marks != NO_MARKS:
            raise ConfigError("the node has a fence or a mark of ours, which would be lost", "Run restore first.")
        self.site.apply(settings.without_health_settings(self.node.config))
        self.site.inline_gpu_list()
        plan = HostPlan(self.daemon)
        after = self.new_files()[1]
        self._decide(plan, after, self.predict_start(plan, None, None), fixes_kill_mode=False)
        if not plan.pending:
            # A health script that vanishes under a running NodeManager makes the node unhealthy.
            plan.changes += self.own_changes(dict.fromkeys(self.places.installed()), Phase.LATE)
            plan.hooks = Hooks(afterwards=self.places.clean_up())
        if plan.changes and executor.is_linux(after) and uses_gpu_plugin(after):
            plan.warnings.append(
                "the GPU settings stay, but nothing of ours makes YARN's devices cgroup at the next boot"
            )
        return plan

    @cached_property
    def gpus(self) -> GpuChoice | None:
        """The GPUs to offer, or None for a plain CPU node, which gets no GPU plugin."""
        node, start = self.node, self.worker.startup
        if not (node.health.gpus or uses_gpu_plugin(node.config) or (self.record and self.record.gpus)):
            return None
        return choose_gpus(
            node.health,
            self.record,
            self.options["reserved_gpus"],
            present=node.devices_in_use or start.devices,
            operators_list=node.has_operators_list,
            pinned=(node.devices_in_use or ()) if node.is_busy else (),
        )

    def _decide(self, plan: HostPlan, after: Configuration, start: Startup, *, fixes_kill_mode: bool) -> None:
        node, running = self.node, self.worker.running
        files = self.site.files()
        assert files.extended is not None
        plan.configs += [node.extended, files.extended]
        stale = (
            running
            and running.settings
            and any(changed_settings(after, {name: running.settings.get(name) for name in keys.NM_SETTINGS}))
        )
        due = differing(node.extended, files.extended) or stale or self.files_are_ahead or node.interrupted is not None
        readmitted = unpack(NodeChange, self.options["order"]).overrides if self.options["order"] else None
        if is_left_stopped(node, self.options) and readmitted is None:
            plan.warnings.append("the NodeManager is stopped, and stays so; gpufleet_start_stopped would start it")
            plan.pending = node.needs_empty_node(after, start)
        elif due or running is None:
            terms = Terms(fixes_kill_mode=fixes_kill_mode, readmitted=readmitted)
            planned = plan_restart(node, after, start, self.options, terms)
            plan.restart, plan.pending = (None, planned.reason) if isinstance(planned, Wait) else (planned, None)
            self.awaits_empty_node = isinstance(planned, Wait) and planned.for_containers

        # New files wait for the restart that proves them, unless the present ones would not start either.
        rescues = self.worker.startup.will_start is False and not node.needs_empty_node(after, start)
        plan.changes = [] if plan.pending and not rescues else [*plan.changes, *self.site.changes()]
        self.files_are_ahead |= bool(plan.changes)

    def _record(self, plan: HostPlan) -> Record:
        old, process = self.record.pending_restart if self.record else None, self.daemon.process
        unread_by = process.pid if process and self.files_are_ahead else None
        pending = (
            Pending(old.since if old else timestamp(time.time()), plan.pending, unread_by) if plan.pending else None
        )
        # The new list has no fenced GPU, so a restart finishes a pending fence.
        marks = replace(self.node.marks, waiting=None) if plan.restart else self.node.marks
        return Record(self.gpus.baseline if self.gpus else (), pending, marks)
