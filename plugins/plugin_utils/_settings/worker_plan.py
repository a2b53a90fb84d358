"""What every plan for a worker is made of: the new files, their prediction, our own files and the hooks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...module_utils._shell import command
from .._ansible.options import Options
from .._hadoop import executor, keys
from .._hadoop.configuration import Configuration
from .._hadoop.daemon_files import GPU_LIST, DaemonFiles
from .._hadoop.files import Absence, ConfigUnknown
from .._hadoop.nodemanager_start import predict_start
from .._hadoop.problem import Problem
from .._hadoop.startup import Startup
from .._hadoop.version import release_of
from .._observe.node_state import NodeState
from .._observe.nodemanager import Worker, inspect_files
from .._records.node import Record
from .._transaction.host_plan import HostPlan, own_changes, would_not_start
from .._transaction.transaction import FileChange, Hooks, Phase
from . import executor_changes, host_files, settings
from .gpu_choice import GpuChoice
from .host_files import Places
from .settings import Wanted
from .site_changes import SiteChanges


def hierarchy_of(worker: Worker, config: Configuration, host_root: str) -> str:
    """Give the path of YARN's parent cgroup, as our shell on the host reaches it."""
    root = settings.cgroup_root(config, worker.daemon.mounts, host_root)
    prefix = host_root.rstrip("/") if root.startswith("/sys/") else ""
    return f"{prefix}{root}/devices/{settings.plain_hierarchy(config)}"


class WorkerPlanner:
    def __init__(self, node: NodeState, options: Options) -> None:
        self.node, self.options = node, options
        self.worker, self.daemon = node.worker, node.worker.daemon
        self.places = Places.of(self.daemon, options["state_dir"])
        self.list_path = f"{self.daemon.conf_dir}/{GPU_LIST}"
        self.daemon.user.fetch(
            [*self.places.installed(), self.places.denied_minors, self.places.unhealthy, self.list_path]
        )
        self.record = self.new_record = node.record
        self.site = SiteChanges(self.daemon)
        pending, process = self.record.pending_restart if self.record else None, self.daemon.process
        # Whether we have written files that the running NodeManager has not read.
        self.files_are_ahead = bool(pending and process and pending.unread_by_pid == process.pid)

    @property
    def hierarchy(self) -> str:
        return hierarchy_of(self.worker, self.node.config, self.options["host_root"])

    @property
    def has_our_list(self) -> bool:
        return self.daemon.user.read_file(self.list_path) is not Absence.MISSING

    @property
    def nvidia_smi(self) -> str | None:
        return self.worker.gpus.smi.program if self.worker.gpus else None

    def new_files(self) -> tuple[DaemonFiles, Configuration]:
        files = self.site.files()
        assert files.config is not None, "the editor reads every change back"
        return files, files.config

    def predict_start(self, plan: HostPlan, cgroup_root: str | None, gpus: GpuChoice | None) -> Startup:
        """Predict the start with the new files. It also plans container-executor.cfg, whose place only those tell."""
        files, after = self.new_files()
        evidence, executor_file = inspect_files(self.daemon, files, self.options, self.worker.evidence)
        if cgroup_root and gpus:
            program = executor.program_path(after, files.yarn_home, files.cwd)
            if program is None:
                message = "the NodeManager is stopped, so where its container-executor is cannot be told"
                raise ConfigUnknown(message, f"Start it, or set {keys.EXECUTOR_PATH} in gpufleet_properties.")
            values = executor_changes.gpu_values(cgroup_root, settings.plain_hierarchy(after))
            change, group = executor_changes.plan(executor_file, evidence.path(program), values, gpus.devices)
            plan.changes += [change] if change else []
            if group and after.trimmed(keys.EXECUTOR_GROUP) != group:
                self.site.apply([Wanted(keys.EXECUTOR_GROUP, group)])
        start = predict_start(self.new_files()[0], release_of(self.daemon.version), evidence)
        for problem in start.problems:
            if problem.fatal and not self._is_mended(problem, after, cgroup_root, edits_cfg=bool(plan.changes)):
                raise would_not_start(self.daemon, problem)
        return start

    def _is_mended(self, problem: Problem, after: Configuration, cgroup_root: str | None, *, edits_cfg: bool) -> bool:
        """Say whether the transaction removes this fault, and checks that it has, before it stops the daemon."""
        if problem.rule == "recovery-dir-unwritable":
            return after.get(keys.NM_RECOVERY_DIR) == settings.own_recovery_dir(self.options)
        if problem.rule == "executor-check-failed":
            return edits_cfg
        return problem.rule.startswith("cgroup-") and cgroup_root is not None

    def own_changes(self, contents: Mapping[str, bytes | None], phase: Phase) -> list[FileChange]:
        return own_changes(self.daemon, contents, phase, self.places.installed())

    def hooks(
        self, plan: HostPlan, after: Configuration, gpus: GpuChoice | None, cgroup: tuple[str, str] | None
    ) -> Hooks:
        boot = command("sh", self.places.boot_script, "keep-list").strip()
        steps = [
            f"{boot} unchanged",
            command("can_use", "x", self.places.health_script),
            command("make_directory", self.places.health_cache),
        ]
        if after.get(keys.NM_RECOVERY_DIR) == settings.own_recovery_dir(self.options):
            steps.append(command("make_directory", settings.own_recovery_dir(self.options)))
        program = executor.program_path(after, self.daemon.yarn_home, self.daemon.cwd)
        hooks = Hooks()
        if cgroup and gpus and program and not plan.pending:
            steps += [command("cgroup_is_ready", "/".join(cgroup)), command("executor_accepts", program)]
            denied = self.daemon.user.read_file(self.places.denied_minors)
            before = (
                [word for word in denied.decode("ascii", "replace").split() if word.isdecimal()]
                if isinstance(denied, bytes)
                else []
            )
            hooks = Hooks(while_stopped=" ".join([boot, *map(str, gpus.withheld)]), undo=" ".join([boot, *before]))
        if plan.restart and plan.effects:
            state = f"{(after.get(keys.NM_RECOVERY_DIR) or '').removeprefix('file://')}/yarn-nm-state"
            hooks = Hooks(
                while_stopped=f"{hooks.while_stopped} && {command('set_state_aside', state)}",
                undo=f"{hooks.undo}\n{command('bring_state_back', state)}",
                afterwards=command("as_user", "rm", "-rf", f"{state}.old"),
            )
        return replace(hooks, prepare=" && ".join(line.strip() for line in steps))

    def scripts(
        self, after: Configuration, cgroup: tuple[str, str] | None, *, spares_containers: bool
    ) -> dict[str, bytes]:
        return host_files.contents(
            self.places,
            self.daemon,
            self.options,
            nvidia_smi=self.nvidia_smi,
            cgroup=cgroup,
            site_scripts=settings.site_scripts(after),
            spares_containers=spares_containers,
        )

    def record_changes(self, record: Record, gpus: GpuChoice | None, phase: Phase) -> list[FileChange]:
        """Plan the node's record, and the list of GPUs for the next boot.

        The record goes first, so that a later run knows what was meant. Without `gpus`, a boot lists as before.
        """
        revision = self.record.revision if self.record else 0
        self.new_record = replace(
            record, revision=revision + (record.marks != self.node.marks), yarn_home=self.daemon.yarn_home
        )
        contents = {self.places.record: self.new_record.encode()}
        if gpus:
            contents[self.places.offered_gpus] = "".join(f"{uuid}\n" for uuid in gpus.at_boot(record.marks)).encode()
        return self.own_changes(contents, phase)
