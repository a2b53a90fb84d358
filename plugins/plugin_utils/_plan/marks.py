"""From an operator's words to an order, and from an order to a node's marks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...module_utils._gpu.facts import label, reasons
from ...module_utils._gpu.model import FAILED, Gpu, HostHealth, bus_id
from ...module_utils._options import OptionError
from ...module_utils._shell import excerpt
from .._host.record import HEAL, NO_MARKS, OPERATOR, KnownGpu, Mark, Marks
from .orders import Order

ALL = "all"


def identified(health: HostHealth, baseline: Sequence[KnownGpu]) -> HostHealth:
    """A card that no longer gives its UUID is taken for the one that was recorded in its slot."""
    seen = {judged.gpu.uuid for judged in health.gpus}
    by_slot = {known.pci_bus_id: known.uuid for known in baseline if known.pci_bus_id and known.uuid not in seen}
    gpus = (
        each if each.gpu.uuid else replace(each, gpu=replace(each.gpu, uuid=by_slot.get(each.gpu.pci_bus_id or "")))
        for each in health.gpus
    )
    return replace(health, gpus=tuple(gpus))


def faults_of(uuid: str, health: HostHealth) -> list[str]:
    """The proof that a GPU is dead; empty if there is none."""
    judged = next((each for each in health.gpus if each.gpu.uuid == uuid), None)
    if judged is None and health.complete:
        return ["it is missing from the host"]
    if judged and judged.verdict == FAILED:
        return reasons(judged.signals)
    return reasons(signal for signal in health.host_faults if signal.name == "driver-not-loaded")


def uuids_of(names: Sequence[str], health: HostHealth, baseline: Sequence[KnownGpu], marks: Marks) -> list[str]:
    gpus = {uuid: Gpu(uuid) for uuid in marks.fences}
    gpus |= {known.uuid: Gpu(known.uuid, pci_bus_id=known.pci_bus_id) for known in baseline}
    gpus |= {each.gpu.uuid: each.gpu for each in health.gpus if each.gpu.uuid}
    uuids = []
    for name in (word for text in names for word in text.replace(",", " ").split()):
        address, word = bus_id(name) or bus_id(f"0000:{name}"), name.lower()
        found = [
            uuid
            for uuid, gpu in gpus.items()
            if word in (str(gpu.index), uuid.lower(), uuid.lower().removeprefix("gpu-"))
            or (address and address == gpu.pci_bus_id)
        ]
        if not found:
            known = "; ".join(f"{label(gpu)} {uuid}" for uuid, gpu in gpus.items()) or "none that can be identified"
            raise OptionError(f"gpufleet_gpus: the host has no GPU {excerpt(name)!r}. It has: {excerpt(known, 1500)}")
        # A card that is present comes after the one that it replaced.
        uuids.append(found[-1])
    return list(dict.fromkeys(uuids))


def means_all(names: Sequence[str]) -> bool:
    return [name.strip().lower() for name in names] == [ALL]


def restoring_order(
    named: Sequence[str] | None, kinds: Collection[str], marks: Marks, health: HostHealth, *, force: bool
) -> tuple[Order, list[str]]:
    """`named` is None for every GPU. A GPU that is still bad stays out, which is an error if it was named."""
    uuids = [uuid for uuid in marks.fences if "fence" in kinds and (named is None or uuid in named)]
    bad = {uuid: faults for uuid in uuids if not force and (faults := faults_of(uuid, health))}
    notes = [f"{uuid} stays fenced: {'; '.join(faults)}" for uuid, faults in bad.items()]
    lifts_withdrawal = bool(marks.withdrawal and "fence" in kinds and named is None)
    lifts_unhealthy = bool(marks.unhealthy and "unhealthy" in kinds and named is None)
    if fault := "" if force else "; ".join(dict.fromkeys(reasons(health.host_faults))):
        notes += [f"all GPUs stay withdrawn: {fault}"] if lifts_withdrawal else []
        lifts_withdrawal = False
        if lifts_unhealthy and marks.unhealthy and marks.unhealthy.owner == HEAL:
            notes.append(f"it stays unhealthy: {fault}")
            lifts_unhealthy = False
    notes = [f"{note}; gpufleet_force would restore it all the same" for note in notes]
    if named is not None and notes:
        raise OptionError(". ".join(notes))
    if named is not None and marks.withdrawal:
        notes.append("all GPUs stay withdrawn; restore without gpufleet_gpus ends that")
    order = Order(
        lift=tuple(uuid for uuid in uuids if uuid not in bad),
        lift_withdrawal=lifts_withdrawal,
        lift_unhealthy=lifts_unhealthy,
        lift_drain="drain" in kinds and named is None,
        relist="fence" in kinds and marks.bars_any,
    )
    return order, notes


def marks_after(old: Marks, order: Order, dead: Collection[str]) -> Marks:
    """An operator takes over the marks of others. Nobody else changes a mark that is not theirs."""

    def settled(present: Mark | None, wanted: Mark | None, lifted: bool) -> Mark | None:
        if present is None:
            return wanted
        if lifted and order.owner in (OPERATOR, present.owner):
            return None
        return wanted if wanted and wanted.owner == OPERATOR != present.owner else present

    gone = {*order.lift, *order.forget}
    fences = {
        uuid: mark
        for uuid in {**old.fences, **order.fence}
        if (mark := settled(old.fences.get(uuid), order.fence.get(uuid), uuid in gone))
    }
    new = replace(
        old,
        fences=fences,
        withdrawal=settled(old.withdrawal, order.withdraw, order.lift_withdrawal),
        unhealthy=settled(old.unhealthy, order.mark_unhealthy, order.lift_unhealthy),
    )
    if not new.bars_any:
        return replace(NO_MARKS, unhealthy=new.unhealthy)
    return replace(
        new,
        dead=tuple(sorted(uuid for uuid in {*old.dead, *dead} if new.bars(uuid))),
        indexes={uuid: index for uuid, index in old.indexes.items() if new.bars(uuid)},
    )
