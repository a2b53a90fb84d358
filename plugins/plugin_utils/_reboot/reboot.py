"""Reboots an empty node, once the checks allow it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ...module_utils._options import HDFS, KERNEL, Spec
from ...module_utils._shell import STEP_SECONDS, ProbeError, Sections, command, excerpt, text_of
from .._ansible.options import Options
from .._hadoop.files import ConfigError
from .._ledger.changes import NodeChange
from .._ledger.node_report import check_change_is_for, node_report
from .._observe.channel import Channel, functions
from .._observe.node_state import NodeState, observe_node
from .._output.results import Result
from .._transaction.host_plan import HostPlan, apply
from .._transaction.transaction import Hooks
from .hdfs import HdfsState, read_hdfs

REBOOT_SPEC: Spec = {
    "allow_reboot": {"type": "bool", "default": False},
    "reboot_command": {"type": "str", "default": "shutdown -r now"},
    "namenode_url": {"type": "list", "elements": "str"},
}
DATANODE = "DataNode"
_ORDER = "reboot-order"


@dataclass(frozen=True)
class RebootFacts:
    # Hadoop's other daemons on the host, by the last part of their class.
    daemons: tuple[str, ...] = ()
    # Whether the package manager has asked for a reboot.
    is_required: bool = False
    # The token of the last order, and what its command said if it failed.
    order: str = ""
    order_failure: str | None = None

    def obstacle(self, forced_past: Collection[str]) -> str | None:
        """Name a daemon on the host whose reboot we cannot judge."""
        spared = ["ResourceManager", *(() if HDFS in forced_past else ("NameNode", "JournalNode"))]
        daemon = next((name for name in spared if name in self.daemons), None)
        return daemon and f"a {daemon} runs on it, so its reboot is yours to make"


def read_reboot_facts(host: Channel, options: Options) -> RebootFacts:
    sections = host(
        functions("reboot")
        + command("bounded", STEP_SECONDS, "section", "daemons", "other_daemons")
        + command("section", "order", "head", "-c", 2000, f"{options['state_dir']}/{_ORDER}")
        + '[ ! -e "$root/run/reboot-required" ] || value required ""\n'
    )
    if "daemons" not in sections or sections["daemons"].status is None:
        raise ProbeError(f"the host's processes could not be read in {STEP_SECONDS} s")
    order, _, failure = text_of(sections, "order").partition("\n")
    daemons = tuple(text_of(sections, "daemons").split())
    return RebootFacts(daemons, "required" in sections, excerpt(order), excerpt(failure, 300) or None)


def hdfs_of(node: NodeState, options: Options) -> HdfsState:
    return read_hdfs(node, options, {*node.worker.daemon.host_names, *node_report(node, node.record).names})


def reboot_node(
    host: Channel, options: Options, change: NodeChange, token: str, forced_past: Collection[str], *, has_datanode: bool
) -> Result:
    """Order the reboot, and return before it begins. The result has `postponed` if HDFS cannot spare the host now."""
    node = observe_node(host, options, change.remembered)
    check_change_is_for(node, change)
    facts, plan = read_reboot_facts(host, options), HostPlan(node.worker.daemon, acts=True)
    if not options["allow_reboot"]:
        raise ConfigError("it needs a reboot", "Set gpufleet_allow_reboot.")
    if reason := facts.obstacle(forced_past):
        raise ConfigError(reason, "Set gpufleet_maintain_reboot to false for it.")
    if node.worker.running or node.is_busy:
        return {"postponed": "it is no longer empty, or its NodeManager runs again"}
    if (
        (has_datanode or DATANODE in facts.daemons)
        and HDFS not in forced_past
        and (wait := hdfs_of(node, options).obstacle)
    ):
        return {"postponed": wait}
    if node.health.gpus and KERNEL not in forced_past:
        plan.warnings += check_kernel(host(functions("reboot") + command("bounded", STEP_SECONDS, "check_kernel")))
    order = command("order_reboot", f"{options['state_dir']}/{_ORDER}", token, options["reboot_command"])
    plan.hooks = Hooks(
        check_before_stop='[ -z "$(daemon_pids)" ] || { echo "its NodeManager runs again"; return 1; }',
        verify=functions("reboot") + order,
    )
    result = apply(host, plan, options, dry_run=False)
    return result | {"postponed": result["pending"], "pending": None}


def check_kernel(sections: Sections) -> list[str]:
    """Refuse a next kernel that has no NVIDIA module. Give a warning where the host does not tell."""
    release, module = excerpt(text_of(sections, "kernel")), sections.get("nvidia-module")
    if module and module.status == 0:
        return []
    if module is None or module.status is None or (module.status == 3 and "has-images" not in sections):
        return ["which kernel will boot cannot be told, so it is not known to have the NVIDIA module"]
    raise ConfigError(
        f"it is not rebooted, since the kernel that would boot, {release}, has no NVIDIA module",
        "Build or install the module for it, or set gpufleet_force_past=kernel.",
    )
