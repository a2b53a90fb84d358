"""Finds the UUIDs of the GPUs that an operator has named by index, bus id or UUID."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._gpu.facts import label
from ...module_utils._gpu.model import Gpu, HostHealth, bus_id
from ...module_utils._options import OptionError
from ...module_utils._shell import excerpt
from .._records.node import KnownGpu, Marks

ALL = "all"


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
