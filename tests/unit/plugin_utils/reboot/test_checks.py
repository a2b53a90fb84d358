"""What is checked before a reboot."""

import json

import pytest

from plugins.plugin_utils._hadoop import keys
from plugins.plugin_utils._hadoop.configuration import Configuration
from plugins.plugin_utils._hadoop.files import ConfigError, Place
from plugins.plugin_utils._hadoop.xml_reader import Definition
from plugins.plugin_utils._observe.channel import functions
from plugins.plugin_utils._reboot.hdfs import judge_hdfs, namenode_urls
from plugins.plugin_utils._reboot.reboot import check_kernel, read_reboot_facts
from tests.lab import local


def config_of(values):
    return Configuration(
        (Definition(name, value, False, Place("site")) for name, value in values.items()), None, keys.DEFAULTS
    )


def kernel_verdict(host):
    try:
        return check_kernel(local.shell_of(host)(functions("reboot") + "check_kernel\n"))
    except ConfigError as error:
        return str(error).split(", ")[2]


@pytest.mark.parametrize(
    ("files", "lacking"),
    [
        ({}, "6.10.0-2"),
        (
            {"etc/default/grub": "GRUB_DEFAULT=0\n", "boot/grub/grubenv": "saved_entry=gnulinux-6.1.0-advanced\n"},
            "6.10.0-2",
        ),
        ({"etc/default/grub": 'GRUB_DEFAULT="Advanced options>Linux 6.1.0"\n'}, None),
        (
            {"etc/default/grub": "GRUB_DEFAULT=saved\n", "boot/grub2/grubenv": "saved_entry=0af3-6.1.0\nnext_entry=\n"},
            None,
        ),
        (
            {
                "etc/default/grub": "GRUB_DEFAULT=saved\n",
                "boot/grub2/grubenv": "saved_entry=0af3-6.1.0\nnext_entry=x-6.9.0\n",
            },
            "6.9.0",
        ),
    ],
)
def test_the_kernel_that_grub_would_boot_must_have_the_module(host, files, lacking):
    for release in ("6.9.0", "6.10.0-2", "0-rescue-0af3"):
        host.install_kernel(release, with_nvidia=False)
    for path, text in files.items():
        host.write(path, text)

    assert kernel_verdict(host) == (lacking or [])


def test_a_listed_module_that_is_gone_counts_as_none_and_debians_name_counts(host):
    (host.root / "lib/modules/6.1.0/updates/dkms/nvidia.ko.zst").unlink()
    host.write(
        "lib/modules/6.1.0/modules.dep", "updates/dkms/nvidia.ko.zst:\nkernel/nvidiafb.ko:\nd/nvidia-current.ko: x\n"
    )
    host.write("lib/modules/6.1.0/kernel/nvidiafb.ko", "")
    assert kernel_verdict(host) == "6.1.0"

    host.write("lib/modules/6.1.0/d/nvidia-current.ko", "")
    assert kernel_verdict(host) == []


def test_a_host_that_does_not_tell_its_next_kernel_gets_a_warning(host):
    (host.root / "boot/vmlinuz-6.1.0").unlink()

    assert kernel_verdict(host)[0].startswith("which kernel will boot cannot be told")


def test_other_daemons_are_found_by_their_class(host):
    classes = ["hdfs.server.datanode.SecureDataNodeStarter", "hdfs.qjournal.server.JournalNode", "yarn.NodeManager"]
    for pid, name in enumerate(classes, 100):
        host.write(f"proc/{pid}/status", "Name:\tjsvc\n" if "Secure" in name else "Name:\tjava\n")
        host.write(f"proc/{pid}/cmdline", f"java\0-Dx=org.apache.hadoop.a.NameNode\0org.apache.hadoop.{name}\0")

    facts = read_reboot_facts(local.shell_of(host), {"state_dir": str(host.root)})

    assert facts.daemons == ("DataNode", "JournalNode")
    assert (facts.obstacle(()).startswith("a JournalNode runs on it"), facts.obstacle(["hdfs"])) == (True, None)


@pytest.mark.parametrize(
    ("values", "urls"),
    [
        ({"fs.defaultFS": "hdfs://nn:8020/"}, [["http://nn:9870"]]),
        ({"fs.defaultFS": "hdfs://nn", "dfs.namenode.http-address": "0.0.0.0:50070"}, [["http://nn:50070"]]),
        ({"fs.defaultFS": "s3a://bucket"}, [[]]),
        (
            {
                "dfs.http.policy": "HTTPS_ONLY",
                "dfs.nameservices": "a, b, remote",
                "dfs.internal.nameservices": "a,b",
                "dfs.ha.namenodes.a": "x,y",
                "dfs.namenode.https-address.a.x": "x:1",
                "dfs.namenode.rpc-address.a.y": "y:8020",
                "dfs.namenode.rpc-address.b": "z:8020",
            },
            [["https://x:1", "https://y:9871"], ["https://z:9871"]],
        ),
    ],
)
def test_the_namenodes_of_each_name_service(values, urls):
    assert list(namenode_urls(config_of(values))) == urls


@pytest.mark.parametrize(
    ("heard", "last_copies", "safe_mode", "obstacle"),
    [
        ({"own": 99, "b": 2}, 0, "", None),
        ({"own": 1, "b": 2, "c": 40}, 0, "", "the DataNode c:9866 does not answer"),
        ({"own": 1}, 0, "", "no other DataNode is in service"),
        ({"own": 1, "b": 2}, 3, "", "HDFS has 3 blocks with no copy to spare"),
        ({"own": 1, "b": 2}, 0, "Safe mode is ON.", "the NameNode is in safe mode"),
        ({"own": 1, "b": 2}, None, "", "the NameNode does not tell the state of its DataNodes and blocks"),
    ],
)
def test_hdfs_must_be_able_to_spare_the_datanode(heard, last_copies, safe_mode, obstacle):
    live = {f"{name}:9866": {"lastContact": seconds, "adminState": "In Service"} for name, seconds in heard.items()}
    figures = {"HighestPriorityLowRedundancyReplicatedBlocks": last_copies}

    assert judge_hdfs(figures, {"LiveNodes": json.dumps(live), "Safemode": safe_mode}, {"own"}).obstacle == obstacle
