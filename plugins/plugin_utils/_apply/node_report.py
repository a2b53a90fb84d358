"""What the ledger is told of a node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._gpu.model import HostHealth
from .._hadoop import keys
from .._hadoop.web_addresses import ANY_ADDRESS
from .._host.nodemanager import Worker
from .._host.record import Record
from .._plan.marks import faults_of
from .._plan.orders import NodeReport
from .restart import Situation


def node_report(situation: Situation, record: Record | None, *, settled: bool = False) -> NodeReport:
    report = report_of(situation.worker, situation.health, record)
    return replace(
        report,
        unsettled=situation.interrupted is not None and not settled,
        overrides=situation.overrides(situation.in_force)[0],
    )


def report_of(worker: Worker, health: HostHealth, record: Record | None) -> NodeReport:
    record = record or Record(())
    slots = {each.gpu.pci_bus_id for each in health.gpus if each.gpu.uuid}
    present = {each.gpu.uuid for each in health.gpus if each.gpu.uuid}
    absent = {known.uuid for known in record.gpus if known.pci_bus_id not in slots}
    gpus = sorted((present | absent) - {known.uuid for known in record.gpus if known.reserved})
    dead = [uuid for uuid in gpus if uuid in record.marks.dead or faults_of(uuid, health)]
    return NodeReport(tuple(dict.fromkeys(_names(worker))), tuple(gpus), tuple(dead), record.marks, record.revision)


def _names(worker: Worker) -> Sequence[str]:
    if worker.running and worker.running.node_id:
        return [worker.running.node_id.rpartition(":")[0]]
    config = worker.files.config if worker.files else None
    configured = config.trimmed(keys.NM_ADDRESS).rpartition(":")[0] if config else ""
    return worker.survey.host_names if configured in ("", ANY_ADDRESS) else [configured]
