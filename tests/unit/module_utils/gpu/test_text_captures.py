"""nvidia-smi's text outputs, as real hardware printed them."""

import pytest

from plugins.module_utils._gpu.smi_text import corrupt_inforoms, parse_listing, parse_nvlinks, parse_topology
from plugins.module_utils._gpu.system import parse_driver_gpus
from tests.lab.requirements import require_captures


def capture(name):
    return (require_captures() / name).read_text()


@pytest.mark.parametrize(
    ("name", "count", "cpus", "numa_node", "links"),
    [
        ("topo-m-4gpu-pcie-4nic-spaces", 4, "32-63", 1, {"GPU0": "SYS", "GPU2": "NODE", "NIC3": "NODE"}),
        ("topo-m-8gpu-nv18-10nic-ansi", 8, "64-127,192-255", 1, {"GPU6": "NV18", "NIC6": "PIX", "NIC9": "NODE"}),
        ("topo-m-a100-8gpu-nv12-spaces", 8, "24-47", 1, {"GPU0": "NV12"}),
        ("topo-m-h200-1gpu-ansi", 1, "0-23", 0, {}),
        ("topo-p2p-4gpu", 4, None, None, {"GPU0": "NS", "GPU2": "OK"}),
    ],
)
def test_topology(name, count, cpus, numa_node, links):
    topology = parse_topology(capture(f"topo/{name}.txt"))

    last = topology[count - 1]
    assert (len(topology), last.cpus, last.numa_node) == (count, cpus, numa_node)
    assert links.items() <= last.links.items()
    assert f"GPU{count - 1}" not in last.links


def test_mig_devices_are_not_gpus():
    (gpu,) = parse_listing(capture("other/list-h200-mig.txt"))

    assert [device.profile for device in gpu.mig_devices] == [
        "1c.3g.71gb",
        "2c.3g.71gb",
        "2g.35gb",
        "1g.18gb",
        "1g.18gb",
    ]


def test_nvlinks():
    assert parse_nvlinks(capture("other/nvlink-s-a100-8gpu.txt")) == dict.fromkeys(range(8), 12)
    assert parse_nvlinks(capture("other/nvlink-s-a100-all-inactive.txt")) == {6: 0}
    assert parse_nvlinks(capture("other/nvlink-s-v100-inactive-links.txt"))[3] == 4
    assert parse_nvlinks(capture("other/nvlink-s-h200-mig.txt") + capture("other/nvlink-s-l40s-unsupported.txt")) == {}


def test_inforom():
    assert corrupt_inforoms(capture("other/table-inforom-corrupted.txt")) == {"0008:00:00.0"}


def test_driver_information_files():
    names = ("gtx1080ti-2017", "k2200-2022", "rtx2080ti-2019")
    gpus, excluded = parse_driver_gpus("".join(capture(f"other/proc-information-{name}.txt") for name in names))

    assert [(gpu.pci_bus_id, gpu.minor) for gpu in gpus] == [
        ("0000:04:00.0", 0),
        ("0000:01:00.0", 0),
        ("0000:03:00.0", 1),
    ]
    assert not excluded
