"""The step that brings one worker in line with an order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._gpu.facts import label
from ...module_utils._shell import command
from .._hadoop import discovery, executor, keys, services
from .._hadoop.configuration import Configuration
from .._hadoop.files import Absence, ConfigError
from .._hadoop.nodemanager_start import uses_gpu_plugin
from .._hadoop.services import recovery_gaps
from .._hadoop.startup import Startup
from .._ledger.changes import Order, marks_after
from .._ledger.node_report import node_report
from .._observe.daemon import manages_files
from .._observe.holders import Holdings, read_holdings, words
from .._observe.node_state import Situation
from .._records.node import HEAL, Record
from .._settings import settings
from .._settings.gpu_choice import GpuChoice, relist_gpus
from .._settings.settings import Wanted
from .._settings.worker_plan import WorkerPlan
from .._transaction.host_plan import Step, would_not_start
from .._transaction.nodemanager_restart import Terms, Wait, is_left_stopped, node_variables, obstacle, plan_restart
from .._transaction.transaction import Phase, Restart

_OTHER_WAYS = "Withdraw all its GPUs with gpufleet_gpus=all, or drain it"
_LOWERED = (
    "Meanwhile the ResourceManager counts no GPUs for the node, which also keeps new CPU work away until its GPU "
    "containers have ended. Run it again to finish"
)


class NotYet(ConfigError):
    """The daemon is between two states."""


def refusal(wait: Wait) -> ConfigError:
    fix = "Or drain the node; configure turns recovery on." if wait.for_containers else "Mend that, and run again."
    return (NotYet if wait.is_passing else ConfigError)(wait.reason, fix)


class ServicePlan(WorkerPlan):
    def __init__(self, situation: Situation, options: Mapping[str, Any], order: Order, doubt: str | None) -> None:
        """`doubt` is what the deciding look kept finding."""
        super().__init__(situation, options)
        self.order, self.doubt = order, doubt
        dead = [*order.dead, *node_report(situation, situation.record).dead]
        self.marks = marks_after(situation.marks, order, dead)
        self.gpus: GpuChoice | None = None
        self.needs_whole_node = False
        # Whether a further step is due once this one is done.
        self.goes_on = False

    def step(self, *, dry_run: bool) -> Step:
        step, situation, order = Step(self.found), self.situation, self.order
        if not order.visits_node:
            return step
        if isinstance(situation.cluster, str):
            raise ConfigError(situation.cluster, "Start a ResourceManager, or set gpufleet_rm_url.")
        node = situation.node_at_rm
        self.is_drained = bool(node and node["state"].startswith("DECOMMISSION"))
        if self.is_drained and self.worker.running and (order.lift_drain or (order.start and dry_run)):
            # What the daemon needs shows only once the exclusion is lifted.
            step.acts = True
            return step
        if order.relist and (self.marks.bars_any or self.record) and self._has_gpu_plugin():
            self._relist(step)
        elif order.start or order.relist:
            self._start(step)
        self._mark(step)
        if order.relist or self.marks != situation.marks:
            baseline = self.gpus.baseline if self.gpus else self.record.gpus if self.record else ()
            baseline = tuple(known for known in baseline if known.uuid not in order.forget)
            record = Record(baseline, self.record.pending_restart if self.record else None, self.marks)
            at_boot = self.gpus and replace(self.gpus, baseline=baseline)
            if self.record or self.marks != situation.marks:
                lists = self.has_our_list or not step.pending
                step.changes[:0] = self._state_changes(record, at_boot if lists else None, Phase.STOPPED)
        return step

    def _has_gpu_plugin(self) -> bool:
        configs = self.situation.config, self.situation.in_force
        is_on = all(map(uses_gpu_plugin, configs))
        if not is_on and self.marks.bars_any:
            raise ConfigError("the GPU plugin is off, so YARN goes by no list", "Run configure, or drain the node.")
        if self.order.fence and not all(map(executor.is_linux, configs)):
            raise ConfigError(
                "GPUs are not isolated on this node, so every container could still use a fenced one",
                f"{_OTHER_WAYS}; or let configure turn isolation on.",
            )
        return is_on

    def _relist(self, step: Step) -> None:
        situation, running = self.situation, self.worker.running
        if running and (wait := obstacle(situation, self.options, 0, readmitted=self.order.start)):
            raise refusal(wait)
        in_use = situation.devices_in_use
        self.gpus = gpus = relist_gpus(
            situation.health,
            self.record,
            self.marks,
            self.order.lift,
            present=in_use,
            operators_list=situation.has_operators_list,
        )
        if not manages_files(self.found, self.options):
            raise ConfigError(
                f"{self.found.managed_by or 'another tool'} owns Hadoop's files, so nothing is written",
                f"There, set {keys.DEVICES}={gpus.listing} and {keys.FAIL_FAST}=false, and restart the NodeManager.",
            )
        self._remember(gpus)
        if running and not (self.has_our_list or self.marks.bars_any) and situation.marks.waiting:
            # A fence that never got beyond pending has touched no file.
            self.gpus = None
            self._resize(step, situation.overrides(situation.config)[0], before_the_record=True)
            return
        on_offer = {device.minor for device in in_use or gpus.devices}
        step.warnings += [
            f"{label(gpu)} goes back on the list; gpufleet_reserved_gpus or a fence would keep it off"
            for gpu in (each.gpu for each in situation.health.gpus)
            if gpu.minor not in (*on_offer, *gpus.withheld, None)
            and not (situation.marks.bars(gpu.uuid) or gpu.uuid in self.order.lift)
        ]
        if situation.config.boolean(keys.FAIL_FAST, True):
            self.site.apply([Wanted(keys.FAIL_FAST, "false")])
        self.site.list_gpus(gpus.listing)
        isolates = executor.is_linux(situation.config)
        root = (
            settings.cgroup_root(situation.config, self.found.mounts, self.options["host_root"]) if isolates else None
        )
        start, after = self._predict(step, root, None), self._files()[1]
        cgroup = (f"{root}/devices", settings.plain_hierarchy(after)) if root else None
        step.configs += [situation.extended, after]
        step.facts["gpus"] = len(gpus.devices)

        differs = in_use is None or set(in_use) != set(gpus.devices)
        if running:
            restarts = differs or discovery.is_automatic(situation.in_force) or situation.interrupted is not None
        else:
            restarts = self.order.start or not (self.is_drained or is_left_stopped(situation, self.options))
        installs = self.found.user.read_file(self.places.boot_script) is Absence.MISSING
        if restarts:
            step.restart = self._restart(after, start, fixes_kill_mode=installs and self.places.unit is not None)
        look, reason = self._look(step, gpus) if cgroup and (differs or restarts) else ("", None)
        if reason:
            self._wait(step, reason)
            return

        step.changes += self.site.changes()
        if installs:
            spares = step.restart is not None or not recovery_gaps(situation.in_force)
            step.changes += self._own_changes(self._scripts(after, cgroup, spares_containers=spares), Phase.EARLY)
            if not self.places.unit:
                step.warnings.append(f"there is no systemd unit: run {self.places.boot_script} as root at each boot")
        step.hooks = self._hooks(step, after, gpus, cgroup)
        if cgroup:
            self._close(step, gpus, look)
        if running and not restarts and (situation.marks.waiting or self.order.overrides):
            self._resize(step, self.order.overrides | situation.overrides(after)[0], before_the_record=True)
        if not running and not restarts and step.changes:
            step.warnings.append("the NodeManager is stopped, and stays so; it takes the new list at its next start")
        self.marks = replace(self.marks, waiting=None)

    def _remember(self, gpus: GpuChoice) -> None:
        if not self.marks.bars_any:
            return
        situation = self.situation
        index_of = {device.minor: device.index for device in situation.devices_in_use or ()}
        indexes = {
            each.gpu.uuid: index_of[each.gpu.minor]
            for each in situation.health.gpus
            if each.gpu.uuid and each.gpu.minor in index_of and each.gpu.minor in gpus.withheld
        }
        limit = (self.order.overrides | situation.overrides(situation.in_force)[0]).get(keys.GPU)
        self.marks = replace(self.marks, indexes=self.marks.indexes | indexes, operators_gpus=limit)

    def _restart(self, after: Configuration, start: Startup, *, fixes_kill_mode: bool = False) -> Restart:
        terms = Terms(fixes_kill_mode, looks=True, readmitted=self.order.overrides if self.order.start else None)
        planned = plan_restart(self.situation, after, start, self.options, terms)
        if isinstance(planned, Wait):
            raise refusal(planned)
        return planned

    def _look(self, step: Step, gpus: GpuChoice) -> tuple[str, str | None]:
        """The command for the transaction's look, and the reason if the list cannot change now."""
        situation, running, node = self.situation, self.worker.running, self.situation.node_at_rm
        used = (node["used"] or {}).get(keys.GPU) or 0 if node and running else 0
        in_use, kept = situation.devices_in_use, {device.minor for device in gpus.devices}
        # A daemon that could not start had no list, and every GPU is denied to those who do not hold it.
        listed = {each.gpu.minor for each in situation.health.gpus if each.gpu.minor is not None}
        listed = listed if in_use is None else {device.minor for device in in_use}
        held = (
            None
            if in_use is None and running
            else read_holdings(self.found, self.hierarchy, self.places.holders, listed)
        )
        split = [name for name, minors in (held or {}).items() if minors & kept and minors - kept]
        may_end = split if self.options["end_holder"] and held and self._is_sure(held, used) else []
        pairs = "?" if in_use is None and running else words(listed)
        look = command("may_relist", self.hierarchy, self.places.holders, pairs, words(kept), " ".join(may_end)).strip()

        if self.doubt:
            return look, self.doubt
        if in_use is None and not running and held:
            return look, "containers hold GPUs under pairs that are unknown"
        if held is None and (used or (not running and situation.is_busy)):
            return look, "it is unknown which container holds which GPU"
        seen, open_to_all = sum(map(len, (held or {}).values())), self.worker.evidence.open_to_all
        is_hidden = held is not None and open_to_all is not None and not listed <= open_to_all
        if is_hidden and in_use is not None and (used > seen if running else seen):
            return look, "it is unknown which container was given a GPU that nobody can open"
        if split and not may_end:
            return look, f"{', '.join(split)} holds a GPU that is to be out of service, and others that are not"
        if running and self.worker.startup.will_start is False and not situation.marks.waiting:
            self.goes_on = True
            return look, "its present files would not start again, so no container may arrive before the restart"
        step.warnings += [f"{name} is ended, as gpufleet_end_holder allows" for name in may_end]
        if keepers := [name for name, minors in (held or {}).items() if minors & (listed - kept) and name not in split]:
            step.warnings.append(
                f"{', '.join(keepers)} keeps running, but cannot open its GPU anew; "
                "until it ends, YARN counts that GPU against the others"
            )
        return look, None

    def _is_sure(self, held: Holdings, used: int) -> bool:
        """A container that YARN did not restrict, as under Docker, seems to hold every GPU, and must not be ended."""
        assigned = self.worker.running.assigned if self.worker.running else None
        minors = [minor for each in held.values() for minor in each]
        known = assigned is None or held.keys() <= {name for name, _ in assigned}
        return known and len(set(minors)) == len(minors) <= used

    def _wait(self, step: Step, reason: str) -> None:
        lifts = any(not self.marks.bars(uuid) for uuid in self.situation.marks.fences) or self.order.lift_withdrawal
        if lifts or not self.marks.bars_any or not self.worker.running:
            raise ConfigError(f"the list cannot change now: {reason}", "Run again when that container has ended.")
        self.needs_whole_node = True
        if not (self.order.whole or self.situation.marks.waiting):
            raise ConfigError(f"{reason}, and the claim does not cover the node's other GPUs", "Run again.")
        step.restart, step.pending = None, f"the fence waits, since {reason}. {_LOWERED}, or set gpufleet_end_holder"
        step.facts["gpus"] = 0
        self.marks = replace(self.marks, waiting=self.situation.marks.waiting or reason)
        self._resize(step, {keys.GPU: 0}, before_the_record=False)

    def _resize(self, step: Step, wanted: Mapping[str, int], *, before_the_record: bool) -> None:
        """Whenever the run dies, the record must explain what the ResourceManager shows."""
        situation, gpus = self.situation, self.situation.gpus_in_force
        wanted = {**wanted, keys.GPU: min(wanted.get(keys.GPU, gpus), gpus)}
        if all(situation.total.get(name) == amount for name, amount in wanted.items()):
            return
        step.acts = True
        step.variables |= node_variables(situation, situation.config, wanted, gpus)
        hooks = step.hooks
        step.hooks = (
            replace(hooks, prepare=f"{hooks.prepare} && settle")
            if before_the_record
            else replace(hooks, while_stopped=f"{hooks.while_stopped} && settle")
        )

    def _close(self, step: Step, gpus: GpuChoice, look: str) -> None:
        open_to_all, hooks = self.worker.evidence.open_to_all, step.hooks
        if open_to_all is None and gpus.withheld and (step.changes or step.restart):
            step.warnings.append(
                "YARN's cgroup cannot be entered, so the GPUs off the list may stay open to containers"
            )
        step.acts |= bool(open_to_all and open_to_all & set(gpus.withheld))
        kept = words(device.minor for device in gpus.devices)
        steps = (
            hooks.while_stopped,
            command("give_back", self.hierarchy, self.places.holders, kept).strip(),
            command("is_denied", self.hierarchy, *gpus.withheld).strip(),
        )
        step.hooks = replace(hooks, while_stopped=" && ".join(steps))
        if look:
            # The first look spares a restart that the second would have to take back.
            step.hooks = replace(step.hooks, glance=look, decide=f"{look} stopped")

    def _start(self, step: Step) -> None:
        situation, start = self.situation, self.worker.startup
        if self.worker.running and situation.interrupted is None:
            if wait := self.order.start and obstacle(situation, self.options, 0, readmitted=True):
                raise refusal(wait)
            if self.order.overrides:
                self._resize(
                    step, situation.overrides(situation.config)[0] | self.order.overrides, before_the_record=True
                )
        elif self.order.start or situation.interrupted is not None:
            if start.will_start is False and start.cause:
                raise would_not_start(self.found, start.cause)
            step.restart = self._restart(situation.config, start)

    def _mark(self, step: Step) -> None:
        situation, mark, path = self.situation, self.marks.unhealthy, self.places.unhealthy
        node, running = situation.node_at_rm, self.worker.running
        if self.order.lift_unhealthy and situation.marks.unhealthy and not mark:
            step.changes += self._own_changes({path: None}, Phase.EARLY)
            if running and not self.is_drained:
                step.variables = node_variables(situation, situation.config, {}, 0) | step.variables
                step.hooks = replace(step.hooks, verify="await_no_mark")
        if not (mark and self.order.mark_unhealthy):
            return
        if wait := obstacle(situation, self.options, 0):
            raise refusal(wait)
        if not (running and node):
            raise ConfigError("the NodeManager does not run, so no health script does", "Start it, or drain the node.")
        if services.health_script_names(situation.in_force)[:1] != [settings.HEALTH_SCRIPT_NAME]:
            raise ConfigError("the running NodeManager does not call our health script", "Run configure first.")
        if not situation.marks.unhealthy and self.found.user.read_file(path) is not Absence.MISSING:
            raise ConfigError(f"someone has marked the node by hand, in {path}", "Remove that file first.")
        changes = self._own_changes(
            {path: f"gpufleet: {mark.reason} ({mark.by}, {mark.since})\n".encode()}, Phase.STOPPED
        )
        # Heal marks a node only where the user has chosen that by name.
        is_gentle = (
            not (self.options["allow_killing_containers"] or self.order.owner == HEAL) and node["state"] != "UNHEALTHY"
        )
        if changes and is_gentle and situation.is_busy:
            raise ConfigError(
                "YARN kills every container on an unhealthy node, and this one is busy",
                "Drain it or fence its GPUs instead, or set gpufleet_allow_killing_containers.",
            )
        if changes:
            step.changes += changes
            step.variables |= node_variables(situation, situation.config, {}, 0) | {"needs_idle": is_gentle}
            step.hooks = replace(step.hooks, glance="is_idle" if is_gentle else "true", while_stopped="await_our_mark")
