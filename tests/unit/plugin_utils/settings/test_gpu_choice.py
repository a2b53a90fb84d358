"""Seeded properties of the choice of GPUs."""

import random

import pytest

from plugins.module_utils._gpu.model import Gpu, HostHealth, JudgedGpu, Signal
from plugins.plugin_utils._hadoop.device_list import Device
from plugins.plugin_utils._records.node import Marks, Record, read_record
from plugins.plugin_utils._settings.gpu_choice import choose_gpus, gpus_after_marks
from tests.lab.simulation import BY_HAND


@pytest.mark.parametrize("seed", range(10))
def test_any_host(seed):
    chance = random.Random(seed)
    for _ in range(100):
        count = chance.randint(1, 8)
        verdicts = chance.choices(["ok", "degraded", "failed", "unknown"], [6, 1, 1, 1], k=count)
        gpus = [
            Gpu(f"GPU-{index}", index, minor, f"0000:{index:02x}:00.0")
            for index, minor in enumerate(chance.sample(range(10), count))
        ]
        judged = tuple(
            JudgedGpu(gpu, (Signal("s", verdict, "why", ""),)) for gpu, verdict in zip(gpus, verdicts, strict=True)
        )
        health = HostHealth(judged, (), None, None, complete=True)
        offered = chance.sample(gpus, chance.randint(0, count))
        present = [
            Device(index, gpu.minor) for index, gpu in zip(chance.sample(range(10), count), offered, strict=False)
        ]
        pinned = chance.choice([present, []])
        reserved = chance.sample(gpus, chance.randint(0, 1))

        choice = choose_gpus(
            health, None, [gpu.uuid for gpu in reserved], present=present, operators_list=False, pinned=pinned
        )

        usable = {
            each.gpu.minor
            for each in judged
            if each.gpu not in reserved
            and each.verdict != "failed"
            and (each.verdict != "unknown" or each.gpu in offered)
        }
        assert sorted(device.minor for device in choice.devices) == sorted(usable)
        assert len({device.index for device in choice.devices}) == len(usable)
        assert {device for device in pinned if device.minor in usable} <= set(choice.devices)
        assert {*choice.withheld, *usable} == {gpu.minor for gpu in gpus}
        assert choice.listing

        record = read_record("node.json", Record(choice.baseline).encode())
        again = choose_gpus(health, record, None, present=choice.devices, operators_list=True, pinned=choice.devices)
        assert (again.devices, again.baseline) == (choice.devices, choice.baseline)


def test_fences_change_no_other_pair_and_a_restore_gives_the_old_one_back():
    chance = random.Random(4)
    for _ in range(500):
        count = chance.randint(1, 8)
        gpus = [
            Gpu(f"GPU-{n}", n, minor, f"0000:{n:02x}:00.0") for n, minor in enumerate(chance.sample(range(10), count))
        ]
        health = HostHealth(tuple(JudgedGpu(gpu, ()) for gpu in gpus), (), None, None, complete=True)
        pairs = {
            gpu.uuid: Device(index, gpu.minor) for index, gpu in zip(chance.sample(range(10), count), gpus, strict=True)
        }
        fenced = chance.sample(sorted(pairs), chance.randint(1, count))
        marks = Marks(dict.fromkeys(fenced, BY_HAND), indexes={uuid: pairs[uuid].index for uuid in fenced})

        shorter = gpus_after_marks(health, None, marks, (), present=list(pairs.values()), operators_list=True)
        record = Record(shorter.baseline, marks=marks)
        configured = choose_gpus(
            health, record, None, present=shorter.devices, operators_list=True, pinned=shorter.devices
        )
        whole = gpus_after_marks(health, record, Marks(), fenced, present=shorter.devices, operators_list=True)

        assert set(shorter.devices) == {pair for uuid, pair in pairs.items() if uuid not in fenced}
        assert set(shorter.withheld) == {pairs[uuid].minor for uuid in fenced}
        assert set(shorter.at_boot(marks)) == pairs.keys() - fenced
        assert (configured.devices, configured.baseline) == (shorter.devices, shorter.baseline)
        assert set(whole.devices) == set(pairs.values())
