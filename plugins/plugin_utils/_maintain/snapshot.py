"""What a rollout needs to know of one node."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._options import Spec
from .._ansible.options import Options
from .._emptying.occupancy import Occupancy, read_occupancy
from .._gate.gate import Gate, gate_of
from .._ledger.changes import NodeReport
from .._ledger.node_report import node_report
from .._observe.channel import Channel
from .._observe.daemon import manages_files
from .._observe.node_state import observe_node
from .._operations.results import Operations, read_operations
from .._operations.start import TEST_SPEC
from .._operations.usage import usage_of
from .._out_of_service.apply import NODE_SPEC
from .._reboot.hdfs import HdfsState
from .._reboot.reboot import DATANODE, REBOOT_SPEC, RebootFacts, hdfs_of, read_reboot_facts
from .._records.remembered import Remembered
from .._transaction.transaction import await_transactions

MAINTAIN_SPEC: Spec = {**NODE_SPEC, **REBOOT_SPEC, **TEST_SPEC, "maintain_reboot": {"type": "bool"}}


@dataclass(frozen=True)
class Policy:
    """The variables that may differ from host to host."""

    allows_reboot: bool = False
    # None leaves it to the host.
    wants_reboot: bool | None = None
    driver_seconds: int = 120
    manages_files: bool = True


@dataclass(frozen=True)
class Snapshot:
    report: NodeReport
    boot: str
    occupancy: Occupancy
    gate: Gate
    reboot: RebootFacts
    policy: Policy
    driver: str | None = None
    # None unless it was asked for.
    hdfs: HdfsState | None = None
    operations: Operations = field(default_factory=Operations)
    # Of a stopped node that has a test: the GPUs that no process has.
    testable: tuple[str, ...] = ()

    @property
    def has_datanode(self) -> bool:
        return DATANODE in self.reboot.daemons

    @property
    def asks_for_reboot(self) -> bool:
        """Whether the package manager asks for one, or the driver is in a state that one may cure."""
        return self.reboot.is_required or bool(self.gate.has_gpus and self.gate.host)


def take_snapshot(
    host: Channel, options: Options, remembered: Remembered | None = None, *, with_hdfs: bool = False
) -> Snapshot:
    await_transactions(host, options)
    node = observe_node(host, options, remembered)
    is_stopped, state_dir = node.worker.running is None, options["state_dir"]
    operations = read_operations(node, state_dir, with_tools=not options["test_command"]) if is_stopped else None
    can_test = operations is not None and (bool(options["test_command"]) or operations.has_test_tools)
    gpus = [each.gpu for each in node.health.gpus] if can_test else []
    return Snapshot(
        report=node_report(node, node.record),
        boot=node.worker.daemon.boot_id,
        occupancy=read_occupancy(node),
        gate=gate_of(node, options, operations),
        reboot=read_reboot_facts(host, options),
        policy=Policy(
            options["allow_reboot"],
            options["maintain_reboot"],
            options["driver_wait"],
            manages_files(node.worker.daemon, options),
        ),
        driver=node.health.driver_version,
        hdfs=hdfs_of(node, options) if with_hdfs else None,
        operations=operations or Operations(),
        testable=tuple(gpu.uuid for gpu in gpus if gpu.uuid and not usage_of(node, gpu, state_dir).user),
    )
