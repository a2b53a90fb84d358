"""Variables as people type them mean what the clean form does."""

import pytest
import yaml

from plugins.action import audit_info, node_service, nodemanager_config
from plugins.module_utils._options import BUDGET, FAIL_ON, OptionError
from plugins.plugin_utils._ansible.variables import validated
from plugins.plugin_utils._ledger.budget import Share
from tests.input import writers
from tests.lab import local
from tests.lab.controller import write_inventory
from tests.lab.hadoop_files import DEVICES
from tests.lab.ssh_server import SshServer

SPEC = {**audit_info.ActionModule.spec, **node_service.ActionModule.spec, **nodemanager_config.ActionModule.spec}
SPEC |= BUDGET | FAIL_ON

# Each name, its clean value, and the same as it stands in a YAML file of variables.
FORMS = [
    ("force", True, ['"yes"', "' Yes '", "'TRUE'", "'on'", "1"]),
    ("isolation", False, ['"no"', "'False '", "'0'"]),
    ("isolation", True, ["''", "' '", "~"]),
    ("probe_timeout", 30, ['"30"', "' 30 '", "30.0"]),
    ("fail_on", "warning", ["Warning", "' WARNING '"]),
    ("conf_dir", "/etc/hadoop", ['"/etc/hadoop\\r\\n"']),
    ("hadoop_version", "3.4", ["3.4"]),
    ("restore", ["fence", "drain"], ["Fence, Drain", "fence drain", "[Fence, ' drain']"]),
    ("reserved_gpus", ["0", "2"], ["0,2", "'0, 2,'", '"0\\r\\n2\\r\\n"', "[0, 2]", """'["0", 2]'""", '"- 0\\n- 2"']),
    ("reserved_gpus", ["0"], ["0", "'0'"]),
    ("reserved_gpus", [], ["'[]'"]),
    ("gpus", ["0000:34:00.0"], ["0000:34:00.0", "[0000:34:00.0]", "00000000:34:00.0", "34:00.0", "'[0000:34:00.0]'"]),
    ("gpus", ["0012:05:59.7"], ["0012:05:59.7"]),
    ("rm_url", ["[::1]", "[::2]"], ["'[::1], [::2]'"]),
    (
        "properties",
        {"a.b": "x,y", "c": "z"},
        [
            """'{"a.b": "x,y", "c": "z"}'""",
            """ "{'a.b': 'x,y', 'c': 'z'}" """,
            '"# ours\\r\\na.b: x,y\\r\\nc: z"',
            '"a.b = x,y\\n\\n# ours\\nc=z\\n"',
            """'a.b="x,y", c=z'""",
        ],
    ),
    ("properties", {"a": "x,y"}, ["a=x,y"]),
    ("xid_verdicts", {94: "failed"}, ["'94: failed'", "'{94: failed}'"]),
]


@pytest.mark.parametrize(
    ("name", "clean", "typed"), [(name, clean, one) for name, clean, all_ in FORMS for one in all_]
)
def test_a_variable(name, clean, typed):
    assert validated(SPEC, {name: yaml.safe_load(typed)})[name] == clean


@pytest.mark.parametrize(("typed", "gpus"), [("10 %", 8), (" 10% ", 8), ("12.5%", 10), (3, 3), ("3", 3)])
def test_the_budget(typed, gpus):
    text = validated(SPEC, {"max_unavailable": typed})["max_unavailable"]

    assert Share.parse("max_unavailable", text).of(80, 1) == gpus


@pytest.mark.parametrize(
    ("name", "typed", "words"),
    [
        ("gpus", "0000:00:04.0", "put it in quotes"),
        ("gpus", "86:00.0", "put it in quotes"),
        ("force", "maybe", "not a valid boolean"),
        ("properties", "'{db.password: hunter2'", "neither YAML nor JSON$"),
        ("properties", '"a=1\\nb"', "name=value on each line"),
        ("properties", "just words", "properties"),
    ],
)
def test_what_cannot_be_told_is_refused(name, typed, words):
    with pytest.raises(OptionError, match=words):
        validated(SPEC, {name: yaml.safe_load(typed)})


@pytest.mark.long
def test_a_surveys_answers_reach_the_files(directory, controller):
    host = writers.worker(directory)
    host.variables |= {
        "gpufleet_isolation": "no",
        "gpufleet_expected_gpus": "",
        "gpufleet_reserved_gpus": f"{host.gpus[0].bus_id}, 0000{host.gpus[3].bus_id.upper()}",
        "gpufleet_properties": "site.a: 1\r\nsite.b: x,y\r\n",
    }

    with SshServer(directory, [host]) as server:
        inventory = write_inventory(directory / "hosts.yml", server, nodemanagers=[host])
        result = controller.task(inventory, {"gpufleet.yarn.nodemanager_config": {}})[host.name]

    assert not result["failed"], result["msg"]
    assert list(local.read_config(host, keys=[DEVICES, "site.a", "site.b"])["values"].values()) == [
        "1:1,2:2",
        "1",
        "x,y",
    ]
