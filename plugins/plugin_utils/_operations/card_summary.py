"""What a vendor asks about a card, as text for its folder."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ...module_utils._gpu.model import Gpu
from ...module_utils._shell import excerpt
from .._observe.node_state import NodeState
from .._records.memory import HOST
from .._records.node import timestamp

_COUNTERS = ("ecc_errors/", "remapped_rows/", "retired_pages/", "pci/replay", "gpu_recovery_action")
_MOST_XIDS = 500


def _cards(node: NodeState, subject: str) -> list[Gpu]:
    """Give the GPU, or all of a host's. Of one that no longer answers, our record tells the rest."""
    recorded: dict[str | None, Gpu] = {
        each.uuid: Gpu(each.uuid, pci_bus_id=each.pci_bus_id, model=each.model, values={"serial": each.serial or ""})
        for each in (node.record.gpus if node.record else ())
    }
    present = {each.gpu.uuid: each.gpu for each in node.health.gpus if each.gpu.values or each.gpu.uuid not in recorded}
    return [gpu for uuid, gpu in {**recorded, **present}.items() if subject in (HOST, uuid)]


def card_summary(node: NodeState, subject: str) -> str:
    return "".join(f"{excerpt(line, 300)}\n" for line in _summary_lines(node, subject))


def _summary_lines(node: NodeState, subject: str) -> Iterator[str]:
    yield f"Host: {node.worker.daemon.kernel_name}"
    yield f"Collected: {timestamp(time.time())}"
    yield f"Driver: {node.health.driver_version or 'unknown'}"
    for gpu in _cards(node, subject):
        identity = {
            "Model": gpu.model,
            "Serial number": gpu.text("serial"),
            "UUID": gpu.uuid,
            "PCI slot": gpu.pci_bus_id,
            "Module": gpu.text("gpu_module_id") or gpu.text("platformInfo/module_id"),
            "Part number": gpu.text("board_part_number"),
            "VBIOS": gpu.text("vbios_version"),
        }
        yield ""
        yield from (f"{name}: {value or 'unknown'}" for name, value in identity.items())
        yield from (f"{path}: {value}" for path, value in gpu.values.items() if path.startswith(_COUNTERS))


def dated_xids(node: NodeState, subject: str) -> str:
    """List this boot's Xids of the card. Their dates go by the controller's clock and the host's uptime."""
    snapshot, slots = node.worker.gpus, {gpu.pci_bus_id for gpu in _cards(node, subject)}
    assert snapshot is not None
    xids = [xid for xid in (snapshot.kernel_log.xids if snapshot.kernel_log else ()) if xid.pci_bus_id in slots]
    booted = time.time() - (snapshot.uptime_seconds or 0)
    dates = ["undated" if xid.seconds is None else timestamp(min(booted + xid.seconds, time.time())) for xid in xids]
    lines = [
        f"{date} {xid.pci_bus_id} Xid {xid.code}: {excerpt(xid.text)}\n" for date, xid in zip(dates, xids, strict=True)
    ]
    return "".join(lines[-_MOST_XIDS:])
