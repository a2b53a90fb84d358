"""Sweeps one worker for `heal`, at the cost of an audit."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from ...module_utils._cluster.view import ClusterUnavailable
from ...module_utils._gpu.facts import label
from ...module_utils._gpu.health import policy_from
from ...module_utils._gpu.model import DEGRADED, FAILED, OK, UNKNOWN, Gpu, JudgedGpu
from ...module_utils._gpu.resets import DRAIN_P2P
from ...module_utils._options import DRAIN_METHOD, END_HOLDER, IDLE, MANAGE_CONFIG, NM_RESTART, Spec
from ...module_utils._shell import excerpt
from .._ansible.options import Options
from .._audit.rules.subjects import Node
from .._gate.gate import gate_of
from .._hadoop import executor
from .._hadoop.files import Absence
from .._hadoop.nodemanager_start import uses_gpu_plugin
from .._hadoop.version import version_obstacle
from .._ledger.node_report import node_report
from .._observe.channel import Channel
from .._observe.daemon import manages_files
from .._observe.gpu_use import GpuUse, gpu_uses
from .._observe.node_state import NodeState, node_state_of
from .._observe.nodemanager import Worker, observe_worker
from .._observe.resourcemanager import await_cluster
from .._observe.strays import find_strays
from .._operations.results import Operations, read_operations
from .._operations.start import RESET_SPEC, TEST_SPEC
from .._operations.usage import cgroup_holdings, reset_obstacle, usage_of, why_untestable
from .._out_of_service.gpu_names import means_all, uuids_of
from .._reboot.reboot import REBOOT_SPEC
from .._records.memory import HOST, Cure
from .._records.node import HEAL_STRAYS
from .._records.remembered import Remembered
from .._records.repair import Outcome
from .._settings.hand_edits import taken_off_by_hand
from .._settings.health_settings import calls_our_script
from .._settings.host_files import Places
from .._transaction.transaction import await_transactions, outlast_transaction
from .faults import MISSING
from .sweep import STUCK, Policy, Sweep, SweptGpu, Symptom, counts_against_gpu, symptom_of

SWEEP_SPEC: Spec = {
    **NM_RESTART,
    **MANAGE_CONFIG,
    **END_HOLDER,
    **DRAIN_METHOD,
    **RESET_SPEC,
    **TEST_SPEC,
    **IDLE,
    "allow_reboot": REBOOT_SPEC["allow_reboot"],
    "evict_from_failed_gpus": {"type": "bool", "default": False},
    "heal_enabled": {"type": "bool", "default": False},
    "maintenance": {"type": "bool", "default": False},
    "heal_on_host_fault": {"type": "str", "choices": ["withdraw", "drain", "unhealthy"], "default": "withdraw"},
    "heal_withhold_on_stray": {"type": "bool", "default": False},
    "heal_confirm_sweeps": {"type": "int", "default": 3},
    "heal_confirm_seconds": {"type": "int", "default": 540},
    "heal_clean_sweeps": {"type": "int", "default": 3},
    "heal_clean_seconds": {"type": "int", "default": 540},
    "heal_repeats": {"type": "int", "default": 3},
}
_BOOT_SECONDS = 600


def sweep_node(
    host: Channel,
    options: Options,
    remembered: Remembered | None = None,
    *,
    is_attended: bool = False,
    keeps_sample: bool = False,
) -> Sweep:
    """Sweep a node. An attended run also goes by gpufleet_gpus, and reads every node's operations.

    With `keeps_sample` it writes its sample of the GPUs' use to the node. Otherwise it writes nothing.
    """
    policy_from(options)

    def look(*, keeps_sample: bool = False) -> tuple[Worker, Sweep]:
        began, worker = time.monotonic(), observe_worker(host, options, with_gpus=True, keeps_sample=keeps_sample)
        node = node_state_of(worker, options, "it is not asked in a sweep", remembered)
        return worker, _Sweeper(node, options, began, is_attended=is_attended).sweep()

    if is_attended:
        # A killed run's transaction goes on. This run acts on a single sweep, so it must not see a restart half done.
        outlast_transaction(host, options)
    worker, sweep = look(keeps_sample=keeps_sample)
    is_silent = worker.running is not None and worker.running.containers is None
    if sweep.report.unsettled:
        # That restart may still be at work, and a daemon in the middle of one tells nothing.
        await_transactions(host, options, options["probe_timeout"])
        worker, sweep = look()
    elif is_silent and outlast_transaction(host, options, options["probe_timeout"]):
        # Its restart began after the look had read the files, and before it asked the daemon.
        worker, sweep = look()
    if sweep.symptoms and sweep.policy.on_host_fault == "drain":
        # A drain erases the operator's overrides, which only the ResourceManager knows.
        with suppress(ClusterUnavailable):
            node = node_state_of(worker, options, await_cluster(host, options, worker.daemon), remembered)
            return replace(sweep, report=node_report(node, node.record))
    return sweep


class _Sweeper:
    def __init__(self, node: NodeState, options: Options, began: float, *, is_attended: bool) -> None:
        assert node.worker.gpus is not None
        self.node, self.options, self.worker = node, options, node.worker
        self.began, self.is_attended = began, is_attended
        self.snapshot, self.health = node.worker.gpus, node.health
        self.audited = Node(self.worker, self.health, options)
        self.report = node_report(node, node.record)
        self.places = Places.of(self.worker.daemon, options["state_dir"])
        self.just_booted = (self.snapshot.uptime_seconds or _BOOT_SECONDS) < _BOOT_SECONDS
        self.changed_verdicts = frozenset(policy_from(options).signal_verdicts)
        self.off_by_hand = taken_off_by_hand(node, self.places)
        self.strays = find_strays(self.worker, options["state_dir"])

    def sweep(self) -> Sweep:
        options, worker = self.options, self.worker
        drift, drift_restarts = self._drift()
        gpus, symptoms = list(self._gpus()), tuple(self._host_symptoms())
        is_sound = not symptoms and all(
            not gpu.symptoms and (gpu.is_offered or gpu.uuid in self.off_by_hand) for gpu in gpus
        )
        # A sound node is spared that round trip.
        is_spared = is_sound and not (self.node.has_anything_out or self.is_attended)
        operations = Operations() if is_spared else self._operations()
        return Sweep(
            report=self.report,
            policy=Policy(
                is_enabled=options["heal_enabled"] or self.is_attended,
                in_maintenance=options["maintenance"],
                on_host_fault=options["heal_on_host_fault"],
                confirm_sweeps=options["heal_confirm_sweeps"],
                confirm_seconds=options["heal_confirm_seconds"],
                clean_sweeps=options["heal_clean_sweeps"],
                clean_seconds=options["heal_clean_seconds"],
                repeats=options["heal_repeats"],
                ends_holder=options["end_holder"],
                shrinks=options["drain_method"] != "exclude",
                evicts=options["evict_from_failed_gpus"],
                allows_reset=options["allow_gpu_reset"],
                allows_reboot=options["allow_reboot"],
                withholds_on_stray=options["heal_withhold_on_stray"],
                is_attended=self.is_attended,
                only=self._named(),
            ),
            boot=worker.daemon.boot_id,
            gpus=tuple(gpus if is_spared else map(self._with_usage, gpus)),
            symptoms=symptoms,
            is_readable=self.snapshot.enumerated and all(signal.verdict != UNKNOWN for signal in self.health.signals),
            remarks=tuple(self._remarks()),
            holdings=self._holdings(),
            is_running=worker.running is not None,
            cannot_start=worker.startup.will_start is False
            and all(
                problem.rule.startswith(("discovery-", "no-usable"))
                for problem in worker.startup.problems
                if problem.fatal
            ),
            drift=drift,
            drift_restarts=drift_restarts,
            lacks_unhealthy_file=self.node.marks.unhealthy is not None
            and worker.daemon.user.read_file(self.places.unhealthy) is Absence.MISSING,
            gate=gate_of(self.node, options, operations),
            operations=operations,
            can_test=bool(options["test_command"]) or operations.has_test_tools,
            just_booted=self.just_booted,
            off_by_hand=tuple(sorted(self.off_by_hand)),
            **self._use(gpus, has_host_symptom=bool(symptoms)),
            **self._obstacles(),
        )

    def _use(self, swept: Sequence[SweptGpu], *, has_host_symptom: bool) -> dict[str, Any]:
        present = [each.gpu for each in self.health.gpus]
        # A card that has gone still has its past.
        gpus = [*present, *(Gpu(uuid) for uuid in self.report.gpus if all(uuid != gpu.uuid for gpu in present))]
        uses, ailing = gpu_uses(self.worker, gpus, self.options), {gpu.uuid for gpu in swept if gpu.symptoms}
        figures = [use.utilization for use in uses if use.utilization is not None]
        kept: dict[str, GpuUse] = {}
        for gpu, use in zip(gpus, uses, strict=True):
            last_seen = use.last_seen if has_host_symptom or gpu.uuid in ailing else ()
            if use.holders != () or last_seen:
                kept[gpu.uuid or label(gpu)] = replace(use, last_seen=last_seen)
        return {"uses": kept, "utilization_percent": round(fmean(figures), 1) if figures else None}

    def _named(self) -> tuple[str, ...]:
        names, node = self.options.get("gpus") or [], self.node
        if means_all(names):
            return (HOST, *self.report.gpus)
        return tuple(uuids_of(names, self.health, node.record.gpus if node.record else (), node.marks))

    def _operations(self) -> Operations:
        """Read the node's operations. One that has ended since the GPUs were read counts as running."""
        found = read_operations(self.node, self.options["state_dir"], with_tools=not self.options["test_command"])
        elapsed = time.monotonic() - self.began
        each = (
            replace(one, outcome=Outcome.RUNNING) if one.age is not None and one.age < elapsed else one
            for one in found.each
        )
        return replace(found, each=tuple(each))

    def _with_usage(self, swept: SweptGpu) -> SweptGpu:
        gpu = next((each.gpu for each in self.health.gpus if each.gpu.uuid == swept.uuid), None)
        if gpu is None:
            return replace(swept, reset_obstacle=MISSING.message)
        usage = usage_of(self.node, gpu, self.options["state_dir"])
        return replace(swept, usage=usage, reset_obstacle=reset_obstacle(self.node, gpu))

    def _gpus(self) -> Iterator[SweptGpu]:
        record = self.node.record
        present = {each.gpu.uuid: each for each in self.health.gpus}
        known = {gpu.uuid: gpu for gpu in (record.gpus if record else ())}
        for uuid in self.report.gpus:
            if judged := present.get(uuid):
                gpu = judged.gpu
                yield SweptGpu(
                    uuid,
                    label(gpu),
                    gpu.text("serial") or (known[uuid].serial if uuid in known else None),
                    tuple(self._symptoms(judged)),
                    is_readable=bool(gpu.values) and judged.verdict != UNKNOWN,
                    is_offered=self._is_offered(judged),
                    reset_at=judged.last_reset,
                    strays=self.strays.get(uuid),
                    test_obstacle=why_untestable(gpu, self.options["test_command"]),
                )
            else:
                symptoms = self._absence(known[uuid].pci_bus_id)
                name = f"GPU {known[uuid].pci_bus_id or uuid}"
                yield SweptGpu(uuid, name, known[uuid].serial, symptoms, is_readable=False, is_offered=False)

    def _absence(self, pci_bus_id: str | None) -> tuple[Symptom, ...]:
        """No reboot brings back a card that the driver refuses."""
        refusal = self.snapshot.refusals.get(pci_bus_id)
        if refusal and (self.snapshot.enumerated or self.health.complete):
            return (Symptom("gpu-refused", refusal.message, comes_and_goes=self.just_booted),)
        return (replace(MISSING, comes_and_goes=self.just_booted),) if self.health.complete else ()

    def _is_offered(self, judged: JudgedGpu) -> bool:
        offered = self.audited.offers(judged.gpu)
        return not self.node.marks.bars(judged.gpu.uuid) if offered is None else offered

    def _symptoms(self, judged: JudgedGpu) -> Iterator[Symptom]:
        drains_peers = judged.gpu.text("gpu_recovery_action") == DRAIN_P2P
        for signal in judged.signals:
            if counts_against_gpu(signal, self.changed_verdicts):
                symptom = symptom_of(signal, just_booted=self.just_booted)
                # The driver ends that call by itself, so it neither needs a reset nor proves one.
                ends_by_itself = drains_peers and signal.name == "reset-required"
                yield replace(symptom, cure=Cure.NOTHING) if ends_by_itself else symptom

    def _host_symptoms(self) -> Iterator[Symptom]:
        signals = {signal.name: signal for signal in self.health.host_faults}
        yield from (
            symptom_of(signal, just_booted=self.just_booted) for signal in signals.values() if signal.name != STUCK
        )
        smi = self.snapshot.smi
        is_excused = STUCK in self.changed_verdicts and STUCK not in signals
        if (smi.stuck_pids or smi.timed_out) and self.report.gpus and not is_excused:
            yield Symptom(STUCK, "nvidia-smi is stuck", comes_and_goes=True, pids=smi.stuck_pids)

    def _remarks(self) -> Iterator[str]:
        if problem := self.worker.startup.launch_problem:
            yield f"it does not run jobs as it should: {problem.message}"
        yield from (signal.message for signal in self.health.signals if signal.verdict in (DEGRADED, UNKNOWN, FAILED))
        yield from (f"reading {subject} timed out" for subject in self.worker.timed_out)
        if trouble := self.worker.samples_trouble:
            yield f"its sample of the GPUs' use could not be kept, so idle GPUs go unnoticed: {trouble}"
        for judged in self.health.gpus:
            yield from self._stray_remarks(judged.gpu)
            if judged.gpu.uuid in self.off_by_hand:
                yield f"{label(judged.gpu)} was taken off the list by hand, and stays off; configure would put it back"
            is_anonymous = judged.gpu.uuid is None and not self.health.signals
            for signal in judged.signals:
                if signal.verdict == DEGRADED or (signal.verdict != OK and is_anonymous):
                    yield f"{label(judged.gpu)}: {signal.message}"

    def _stray_remarks(self, gpu: Gpu) -> Iterator[str]:
        """Name the stray processes that no step will name."""
        strays, fence = self.strays.get(gpu.uuid or "") or (), self.node.marks.fences.get(gpu.uuid or "")
        could_withhold = any(not each.doubt for each in strays) and self.audited.offers(gpu)
        has_step = (could_withhold and self.options["heal_withhold_on_stray"]) or (fence and fence.owner == HEAL_STRAYS)
        if strays and not has_step:
            hint = "; gpufleet_heal_withhold_on_stray would withhold the GPU" if could_withhold else ""
            yield f"{label(gpu)}: YARN did not give it to {excerpt(', '.join(map(str, strays)), 400)}{hint}"

    def _holdings(self) -> tuple[tuple[str, ...], ...] | None:
        running, node = self.worker.running, self.node
        if running is None or not executor.is_linux(node.in_force):
            return ()
        if self.worker.docker and self.worker.docker.trouble:
            return None
        if node.devices_in_use is None or self.worker.evidence.open_to_all is None:
            return None if running.assigned or (running.assigned is None and any(running.openable.values())) else ()
        listed = {device.minor for device in node.devices_in_use}
        evidence = self.worker.evidence
        open_to_all = evidence.instances_open_to_all if self.worker.mig.lists_instances else evidence.open_to_all
        if running.assigned and not listed <= (open_to_all or set()):
            # A listed GPU that nobody can open shows no holder.
            seen = sum(len(minors & listed) for minors in running.openable.values())
            if len(running.assigned) > seen:
                return None
        uuids = {minor: each.gpu.uuid for each in self.health.gpus for minor in each.gpu.list_minors}
        held = cgroup_holdings(node, self.options["state_dir"]).values()
        return tuple(tuple(uuids.get(minor) or "" for minor in sorted(minors)) for minors in held if minors)

    def _drift(self) -> tuple[str | None, bool]:
        marks, worker, running = self.node.marks, self.worker, self.worker.running is not None
        barred = [each.gpu for each in self.health.gpus if marks.bars(each.gpu.uuid)]
        if offered := [gpu for gpu in barred if self.audited.offers(gpu)]:
            return f"{label(offered[0])} is fenced, but on offer", running
        if strays := [str(each) for each in self.audited.devices_without_gpu]:
            return f"no GPU answers to {', '.join(strays)} on the list", running
        next_start = {device.minor for device in worker.startup.devices or ()}
        if any(gpu.is_among(next_start) for gpu in barred) or (barred and running and worker.startup.devices is None):
            return "the files would offer a fenced GPU again", False
        if any(gpu.minor in (worker.evidence.open_to_all or ()) for gpu in barred):
            return "a fenced GPU is open to containers", False
        if worker.docker and any(gpu.minor in worker.docker.opens for gpu in barred):
            return "a fenced GPU is open to a container in Docker", False
        return None, False

    def _obstacles(self) -> dict[str, Any]:
        node, daemon, running = self.node, self.worker.daemon, self.worker.running
        configs, start = (node.config, node.in_force), self.worker.startup
        has_commands = daemon.runs_under_unit or (self.options["nm_start_command"] and self.options["nm_stop_command"])
        gets_drop_in = daemon.user.read_file(self.places.offered_gpus) is Absence.MISSING
        lethal = node.hazards(node.config, None, fixes_kill_mode=gets_drop_in).lethal
        other = next(
            (
                each
                for each in start.problems
                if each.fatal and not each.rule.startswith(("discovery-", "no-usable", "device-list", "cgroup-"))
            ),
            None,
        )

        def first(obstacles: Mapping[str, object]) -> str | None:
            return next((excerpt(text, 300) for text, is_present in obstacles.items() if is_present), None)

        too_old, launch = version_obstacle(daemon.version), start.launch_problem
        has_script = calls_our_script(node.in_force, daemon.release, self.places.health_script)
        return {
            "list_obstacle": first(
                {
                    f"{daemon.managed_by or 'another tool'} owns Hadoop's files": not manages_files(
                        daemon, self.options
                    ),
                    too_old or "": too_old,
                    self.worker.mig.list_obstacle or "": self.worker.mig.list_obstacle,
                    "the GPU plugin is off; run configure": not all(map(uses_gpu_plugin, configs)),
                    f"the running NodeManager {running and running.trouble}": running and running.trouble,
                    f"the NodeManager would not start: {other and other.message}": other,
                }
            ),
            "restart_obstacle": first(
                {
                    "there is no systemd unit, and no gpufleet_nm_stop_command and _start_command": not has_commands,
                    f"its executor would fail: {launch and launch.message}": launch,
                    f"a restart would kill its containers: {' and '.join(lethal)}": lethal
                    and node.is_busy
                    and not self.options["allow_killing_containers"],
                }
            ),
            "fence_obstacle": first(
                {
                    "GPUs are not isolated on it; withdraw them all, or drain it": not all(
                        map(executor.is_linux, configs)
                    )
                }
            ),
            "mark_obstacle": too_old
            or first({"its NodeManager does not call our health script; run configure": not has_script}),
        }
