"""Brings one worker's files, scripts and NodeManager to what its GPUs call for."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from .._audit.rules.running import changed_settings
from .._hadoop import executor, keys
from .._hadoop.configuration import Configuration
from .._hadoop.files import ConfigError
from .._hadoop.nodemanager_start import uses_gpu_plugin
from .._hadoop.services import recovery_gaps
from .._hadoop.startup import Startup
from .._ledger.changes import Order
from .._ledger.node_report import node_report
from .._observe.channel import Channel
from .._observe.daemon import manages_files
from .._observe.node_state import observe_situation
from .._output.results import Result
from .._records.documents import pack, unpack
from .._records.node import NO_MARKS, Pending, Record, timestamp
from .._settings import executor_changes, settings
from .._settings.gpu_choice import GpuChoice, choose_gpus
from .._settings.settings import Wanted
from .._settings.site_changes import differing
from .._settings.worker_plan import WorkerPlan
from .._transaction.host_plan import Step, carry_out, values_to_set
from .._transaction.nodemanager_restart import Terms, Wait, is_left_stopped, plan_restart
from .._transaction.transaction import Hooks, Phase

_EXECUTOR_EFFECT = (
    "LinuxContainerExecutor changes the user of every job on the node, CPU jobs too: they run as their submitter "
    "under Kerberos, and otherwise as nobody."
)


def configure_worker(run: Channel, options: Mapping[str, Any], *, dry_run: bool) -> Result:
    situation = observe_situation(run, options)
    plan = _Configuration(situation, options)
    result = carry_out(run, plan.absent() if options["state"] == "absent" else plan.present(), options, dry_run=dry_run)
    was_written = result["changed"] and not (dry_run or result.get("failed"))
    report = node_report(situation, plan.new_record if was_written else plan.record, settled=was_written)
    return result | {"awaits_empty_node": plan.awaits_empty_node, "report": pack(report)}


class _Configuration(WorkerPlan):
    awaits_empty_node = False

    def present(self) -> Step:
        gpus, root = self.gpus, self.cgroup_root
        facts = {
            "gpus": len(gpus.devices) if gpus else 0,
            "size": gpus.size if gpus else 0,
            "resource_types": self.types,
        }
        step = Step(self.found, warnings=list(gpus.warnings) if gpus else [], facts=facts)
        if not manages_files(self.found, self.options):
            return replace(step, values_to_set=self._advice())

        self.site.apply(self._wanted())
        # The user's properties may name a health script of the site's.
        self.site.apply(settings.health_settings(self._files()[1], self.places.health_script))
        if gpus:
            self.site.list_gpus(gpus.listing)
        start = self._predict(step, root, gpus)
        after = self._files()[1]
        if executor.is_linux(after) and not executor.is_linux(self.situation.in_force):
            step.effects["gpufleet_allow_executor_change"] = _EXECUTOR_EFFECT
        self._decide(step, after, start, fixes_kill_mode=self.places.unit is not None)
        self._install(step, after)
        return step

    @property
    def types(self) -> list[str]:
        return [*self.options["resource_types"], *self.options["node_resources"]]

    @property
    def cgroup_root(self) -> str | None:
        """None where GPUs are not to be isolated."""
        has_cards = self.gpus and (self.gpus.baseline or self.situation.health.gpus)
        if self.gpus and ((self.options["isolation"] and has_cards) or executor.is_linux(self.situation.config)):
            return settings.cgroup_root(self.situation.config, self.found.mounts, self.options["host_root"])
        return None

    def _wanted(self) -> list[Wanted]:
        config, root = self.situation.config, self.cgroup_root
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
        root, hierarchy = self.cgroup_root, executor.hierarchy(self.situation.config)
        in_cfg = executor_changes.advice(
            self.worker.executor_file, executor_changes.gpu_values(root, hierarchy) if root else {}
        )
        return values_to_set(self.situation.extended, [*self._wanted(), *listing]) | in_cfg

    def _install(self, step: Step, after: Configuration) -> None:
        gpus, root = self.gpus, self.cgroup_root
        cgroup = (f"{root}/devices", settings.plain_hierarchy(after)) if root else None
        # Without recovery, containers that outlive a crash would keep GPUs that YARN takes for free.
        spares = not step.pending or not recovery_gaps(self.situation.in_force)
        step.changes += self._own_changes(self._scripts(after, cgroup, spares_containers=spares), Phase.EARLY)
        # Until yarn-site.xml includes our list, a boot must not deny the GPUs that it leaves out.
        at_boot = gpus if self.has_our_list or self.files_are_ahead or not step.pending else None
        step.changes[:0] = self._state_changes(self._record(step), at_boot, Phase.STOPPED)
        step.hooks = self._hooks(step, after, gpus, cgroup)
        if gpus and not self.places.unit:
            step.warnings.append(f"there is no systemd unit: run {self.places.boot_script} as root at each boot")

    def absent(self) -> Step:
        if not manages_files(self.found, self.options):
            return Step(self.found)
        if self.situation.marks != NO_MARKS:
            raise ConfigError("the node has a fence or a mark of ours, which would be lost", "Run restore first.")
        self.site.apply(settings.without_health_settings(self.situation.config))
        self.site.inline_gpu_list()
        step = Step(self.found)
        after = self._files()[1]
        self._decide(step, after, self._predict(step, None, None), fixes_kill_mode=False)
        if not step.pending:
            # A health script that vanishes under a running NodeManager makes the node unhealthy.
            step.changes += self._own_changes(dict.fromkeys(self.places.installed()), Phase.LATE)
            step.hooks = Hooks(afterwards=self.places.clean_up())
        if step.changes and executor.is_linux(after) and uses_gpu_plugin(after):
            step.warnings.append(
                "the GPU settings stay, but nothing of ours makes YARN's devices cgroup at the next boot"
            )
        return step

    @cached_property
    def gpus(self) -> GpuChoice | None:
        """None for a plain CPU node, which gets no GPU plugin."""
        situation, start = self.situation, self.worker.startup
        if not (situation.health.gpus or uses_gpu_plugin(situation.config) or (self.record and self.record.gpus)):
            return None
        return choose_gpus(
            situation.health,
            self.record,
            self.options["reserved_gpus"],
            present=situation.devices_in_use or start.devices,
            operators_list=situation.has_operators_list,
            pinned=(situation.devices_in_use or ()) if situation.is_busy else (),
        )

    def _decide(self, step: Step, after: Configuration, start: Startup, *, fixes_kill_mode: bool) -> None:
        situation, running = self.situation, self.worker.running
        files = self.site.files()
        assert files.extended is not None
        step.configs += [situation.extended, files.extended]
        stale = (
            running
            and running.settings
            and any(changed_settings(after, {name: running.settings.get(name) for name in keys.NM_SETTINGS}))
        )
        due = (
            differing(situation.extended, files.extended)
            or stale
            or self.files_are_ahead
            or situation.interrupted is not None
        )
        readmitted = unpack(Order, self.options["order"]).overrides if self.options["order"] else None
        if is_left_stopped(situation, self.options) and readmitted is None:
            step.warnings.append("the NodeManager is stopped, and stays so; gpufleet_start_stopped would start it")
            step.pending = situation.needs_empty_node(after, start)
        elif due or running is None:
            terms = Terms(fixes_kill_mode=fixes_kill_mode, readmitted=readmitted)
            planned = plan_restart(situation, after, start, self.options, terms)
            step.restart, step.pending = (None, planned.reason) if isinstance(planned, Wait) else (planned, None)
            self.awaits_empty_node = isinstance(planned, Wait) and planned.for_containers

        # New files wait for the restart that proves them, unless the present ones would not start either.
        rescues = self.worker.startup.will_start is False and not situation.needs_empty_node(after, start)
        step.changes = [] if step.pending and not rescues else [*step.changes, *self.site.changes()]
        self.files_are_ahead |= bool(step.changes)

    def _record(self, step: Step) -> Record:
        old, daemon = self.record.pending_restart if self.record else None, self.found.choice.daemon
        unread_by = daemon.pid if daemon and self.files_are_ahead else None
        pending = (
            Pending(old.since if old else timestamp(time.time()), step.pending, unread_by) if step.pending else None
        )
        # The new list has no fenced GPU, so a restart finishes a pending fence.
        marks = replace(self.situation.marks, waiting=None) if step.restart else self.situation.marks
        return Record(self.gpus.baseline if self.gpus else (), pending, marks)
