"""Whether a worker's GPU list names MIG instances, and by which minors.

A GPU instance has a capability device, whose major is that of `nvidia-caps` in /proc/devices. Its minors and those of
whole cards overlap, so a number on the list means nothing until it is known which of the two the list names.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...module_utils._gpu.model import Gpu
from ...module_utils._gpu.snapshot import GpuSnapshot
from ...module_utils._shell import STEP_SECONDS, command, text_of
from .._hadoop import discovery, keys
from .._hadoop.configuration import Configuration
from .._hadoop.daemon_files import GPU_LIST
from .._hadoop.device_list import read_device_list
from .._hadoop.docker import allows_docker
from .._hadoop.evidence import Evidence
from .._hadoop.executor_cfg import MAJOR, NVIDIA_MAJOR, c_integer
from .._hadoop.files import Absence, ConfigError
from .._hadoop.nodemanager_start import uses_gpu_plugin
from .._records.mig_layouts import NAME as LAYOUTS
from .._records.mig_layouts import Layouts, read_layouts
from .._records.node import Record
from .daemon import Daemon
from .mig_wrapper import FOR_CGROUPS, SWITCH, shown_instances, wrapper_variables

_PROBE = """capabilities() {
    section devices cat "$root/proc/devices"
    section mig-minors grep -E '^gpu[0-9]+/gi[0-9]+/access ' "$root/proc/driver/nvidia-caps/mig-minors"
}
"""
WRAPPER, OTHER_LIST, OUR_LIST = "wrapper", "list", "configure"
_GPU_INSTANCE = re.compile(r"^gpu(\d{1,4})/gi(\d{1,4})/access (\d{1,9})$", re.MULTILINE)
_CAPS_MAJOR = re.compile(r"^ *(\d{1,4}) nvidia-caps$", re.MULTILINE)


@dataclass(frozen=True)
class Mig:
    """On a node that has nothing to do with MIG, all of it is empty."""

    # Whether the list's minors are those of capability devices.
    lists_instances: bool = False
    is_wrapped: bool = False
    # None unless it is we who offer the instances.
    layouts: Layouts | None = None
    # That of `nvidia-caps`; None if the driver is not loaded.
    major: int | None = None
    # The capability minor of each GPU instance that a card can have, by the card's minor and the instance's id.
    minors: Mapping[int, Mapping[int, int]] = field(default_factory=dict)
    allows_docker: bool = False
    # The minors on an explicit list.
    listed: frozenset[int] = frozenset()

    @property
    def is_foreign(self) -> bool:
        """Whether YARN is given instances by a wrapper, or by a list that we did not write."""
        return (self.lists_instances or self.is_wrapped) and self.layouts is None

    @property
    def source(self) -> str | None:
        """Say from what YARN gets MIG instances, if it gets any. These words are public."""
        if self.is_wrapped or not self.lists_instances:
            return WRAPPER if self.is_wrapped else None
        return OTHER_LIST if self.layouts is None else OUR_LIST

    @property
    def list_obstacle(self) -> str | None:
        """Say why no job but `configure` may rewrite the list."""
        if self.layouts is not None and not self.lists_instances:
            return "our list of its MIG instances has been replaced; run configure"
        if self.layouts is not None and self.allows_docker:
            return "Docker is an allowed runtime, and our list of MIG instances does not work there"
        source = "NVIDIA's wrapper" if self.is_wrapped else "a list that configure did not write"
        return f"YARN gets its MIG instances from {source}" if self.is_foreign else None

    @property
    def listed_major(self) -> int | None:
        """The major that the executor must deny. A wrapper that gives the cards' minors is isolated by Docker."""
        return self.major if self.lists_instances else None if self.is_wrapped else NVIDIA_MAJOR

    def instances_of(self, gpu: Gpu) -> list[int]:
        """Give the capability minor of each of a card's MIG devices. Those of one GPU instance have the same."""
        possible = self.minors.get(-1 if gpu.minor is None else gpu.minor, {})
        ids = (device.gpu_instance_id for device in gpu.mig_devices)
        return [possible[each] for each in ids if each is not None and each in possible]

    def card_of(self, minor: int) -> int | None:
        """Give the minor of the card that a capability minor belongs to."""
        return next((card for card, possible in self.minors.items() if minor in possible.values()), None)

    def cards_of(self, listed: Iterable[int]) -> set[int]:
        """Give the minors of the cards that these minors of the list stand for."""
        cards = map(self.card_of, listed) if self.lists_instances else listed
        return {card for card in cards if card is not None}


def observe_mig(
    daemon: Daemon, config: Configuration | None, evidence: Evidence, gpus: GpuSnapshot | None, state_dir: str
) -> Mig:
    """Find out what the list names. Only a node with some sign of MIG gets a round trip for that."""
    content = daemon.user.read_file(f"{state_dir}/{LAYOUTS}") if daemon.conf_dir else Absence.MISSING
    layouts, shown = read_layouts(content), shown_instances(evidence.discovery)
    given = evidence.executor_cfg.get(*MAJOR) if evidence.executor_cfg else None
    cfg_major = c_integer(given, whole=False) if given else NVIDIA_MAJOR
    cards = gpus.gpus if gpus else ()
    has_mig = any(gpu.is_in_mig_mode for gpu in cards)
    # A card that cannot be read may be in MIG mode.
    may_have_mig = has_mig or gpus is None or not all(gpu.has_mig_reading for gpu in cards)
    variables = wrapper_variables(daemon) if config and may_have_mig else {}
    is_switched_on = variables.get(SWITCH) == "1" and gpus is not None and _may_be_wrapped(cards, evidence)
    if layouts is None and not (shown or has_mig or is_switched_on or cfg_major != NVIDIA_MAJOR):
        return Mig()

    sections = daemon.user.run(_PROBE + command("bounded", STEP_SECONDS, "capabilities"))
    minors: dict[int, dict[int, int]] = {}
    for card, instance, minor in _GPU_INSTANCE.findall(text_of(sections, "mig-minors")):
        minors.setdefault(int(card), {})[int(instance)] = int(minor)
    devices = text_of(sections, "devices")
    major, lacks_driver = _CAPS_MAJOR.search(devices), bool(devices) and "nvidia" not in devices
    mig = Mig(layouts is not None, False, layouts, int(major[1]) if major else None, minors, allows_docker(config))
    # Whoever needs the same settings meets the same error, and reports it.
    with suppress(ConfigError):
        if config and uses_gpu_plugin(config):
            if not discovery.is_automatic(config):
                listed = frozenset(device.minor for device in read_device_list(config, daemon.release)[0])
                if layouts is not None or (may_have_mig and _has_their_major(mig, listed, cfg_major, lacks_driver)):
                    return replace(mig, lists_instances=True, listed=listed)
                lists_instances = _fits_instances_alone(mig, listed, gpus)
                place = config.place(keys.DEVICES)
                is_ours = place is not None and place.file.endswith(f"/{GPU_LIST}")
                # With an explicit list, only Docker's wrapper is left to turn its indexes into instances.
                is_wrapped = is_switched_on and mig.allows_docker and not (lists_instances or is_ours)
                return replace(mig, lists_instances=lists_instances, is_wrapped=is_wrapped)
            if shown or is_switched_on:
                of_cards = {(gpu.uuid, gpu.minor) for gpu in cards}
                by_output = any(each not in of_cards for each in shown) and all(
                    minor is None or mig.card_of(minor) is not None for _, minor in shown
                )
                lists_instances = by_output or variables.get(FOR_CGROUPS) == "1"
                return replace(mig, lists_instances=lists_instances, is_wrapped=True, layouts=None)
        # Someone has replaced our list.
        return replace(mig, lists_instances=False) if config else mig
    return mig


def _may_be_wrapped(cards: Collection[Gpu], evidence: Evidence) -> bool:
    """Say whether the wrapper's switch can matter here. A site may set it for all its nodes, with or without MIG."""
    output = evidence.discovery.stdout.text if evidence.discovery else ""
    if any(gpu.mig_devices and f"<uuid>{gpu.uuid}</uuid>" in output for gpu in cards):
        # The wrapper would have shown that card's instances in its place.
        return False
    return any(gpu.is_in_mig_mode for gpu in cards) or not any(gpu.has_mig_reading for gpu in cards)


def _has_their_major(mig: Mig, listed: Collection[int], cfg_major: int | None, lacks_driver: bool) -> bool:
    """Say whether the executor is set up for this list to be one of instances."""
    if lacks_driver:
        return bool(listed) and cfg_major != NVIDIA_MAJOR
    return bool(listed) and cfg_major == mig.major and all(mig.card_of(minor) is not None for minor in listed)


def _fits_instances_alone(mig: Mig, listed: Collection[int], gpus: GpuSnapshot | None) -> bool:
    """Say whether the list has the minor of an instance that is no card's, not even of one that may have gone."""
    cards = {gpu.minor for gpu in gpus.gpus} if gpus and gpus.enumerated else set(listed)
    return any(minor >= len(listed) and minor not in cards and mig.card_of(minor) is not None for minor in listed)


def with_instances(snapshot: GpuSnapshot, mig: Mig, record: Record | None) -> GpuSnapshot:
    """Tell each card by which minors the list names it, and which layout it is to have."""
    if not mig.lists_instances:
        return snapshot
    reserved = {known.uuid for known in record.gpus if known.reserved} if record else set()
    existing = {minor for gpu in snapshot.gpus for minor in mig.instances_of(gpu)}
    # Someone else's list may have whole cards too.
    whole = {
        gpu.minor for gpu in snapshot.gpus if mig.is_foreign and gpu.has_mig_reading and not gpu.is_in_mig_mode
    } - existing

    def told(gpu: Gpu) -> Gpu:
        if gpu.minor is None:
            return gpu
        minors = set(mig.minors.get(gpu.minor, {}).values()) - whole | ({gpu.minor} if gpu.minor in whole else set())
        layout = None if mig.layouts is None or gpu.uuid in reserved else mig.layouts.get(gpu.uuid or "", ())
        listed_ids = {each for each, minor in mig.minors.get(gpu.minor, {}).items() if minor in mig.listed}
        listed = sorted(device.profile or "" for device in gpu.mig_devices if device.gpu_instance_id in listed_ids)
        return replace(gpu, instance_minors=frozenset(minors), recorded_layout=layout, listed_layout=tuple(listed))

    return replace(snapshot, gpus=tuple(map(told, snapshot.gpus)))
