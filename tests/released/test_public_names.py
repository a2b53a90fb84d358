"""Each name that a release has made public is still there, with its type, its default and its choices."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from plugins.filter.gpus import FilterModule
from plugins.inventory.cluster import DOCUMENTATION
from plugins.module_utils._gpu.gpu_signals import GPU_SIGNALS
from plugins.module_utils._gpu.host_signals import HOST_SIGNALS
from plugins.plugin_utils._audit.cluster import fleet_report
from plugins.plugin_utils._audit.rules import audit  # noqa: F401
from plugins.plugin_utils._audit.rules.fleet import Fleet
from plugins.plugin_utils._audit.rules.rule import RULES
from plugins.plugin_utils._heal.report import heal_report, steps_of
from tests.lab import local, simulation
from tests.lab.gpus import ECC_FAULT
from tests.lab.setups import Master, Worker
from tools.generate_docs import GROUPS, variables
from tools.module_docs import ROOT, TASKS, documented_options, documented_returns

NAMES = yaml.safe_load(Path(__file__).with_name("public_names.yml").read_text())


def broken(released, present):
    """The released options that are gone, or that no longer take what they took."""

    def holds(old, new):
        same = all(new.get(key) == old.get(key) for key in ("type", "default", "required"))
        return same and set(old.get("choices", ())) <= set(new.get("choices", old.get("choices", ())))

    return [name for name, old in released.items() if name not in present or not holds(old, present[name])]


def test_playbooks_and_roles():
    paths = [f"playbooks/{name}.yml" for name in NAMES["playbooks"]]
    paths += [f"roles/{name.replace('/', '/tasks/')}.yml" for name in NAMES["role_tasks"]]

    assert [path for path in paths if not (ROOT / path).is_file()] == []


def test_variables_and_the_inventory_plugins_options():
    assert broken(NAMES["variables"], GROUPS | variables(TASKS)) == []
    assert broken(NAMES["inventory_options"], yaml.safe_load(DOCUMENTATION)["options"]) == []


@pytest.mark.parametrize("task", NAMES["options"])
def test_a_tasks_options_and_return_values(task):
    own = NAMES["task_only_options"][task]
    options = {name: own.get(name) or NAMES["variables"][f"gpufleet_{name}"] for name in NAMES["options"][task]}

    assert broken(options, documented_options(task)) == []
    assert set(NAMES["returns"][task]) <= set(documented_returns(task))


def test_filters_rules_and_signals():
    assert set(NAMES["filters"]) <= set(FilterModule().filters())
    assert set(NAMES["rules"]) <= set(RULES)
    assert set(NAMES["signals"]) <= {rule.name for table in (GPU_SIGNALS, HOST_SIGNALS) for rule in table.rules}


def released_report(name):
    return json.loads((Path(__file__).with_name("format-1") / f"{name}.1.json").read_text())


def missing_fields(parts_of, old, new):
    return [name for before, now in zip(parts_of(old), parts_of(new), strict=True) for name in before.keys() - now]


def test_the_fields_of_the_audits_report(directory):
    def parts_of(report):
        host, cluster = report["hosts"]["gpu-02"], report["cluster"]
        gpu = host["gpus"][1]
        return [
            *(report, report["totals"], *(report["totals"][name] for name in ("hosts", "gpus", "findings"))),
            *(cluster, cluster["resourcemanagers"]["rm1"], cluster["resourcemanagers"]["rm1"]["safe_mode"]),
            *(host, host["nodemanager"], host["findings"][0], gpu, gpu["signals"][0]),
        ]

    worker = Worker(directory, "gpu-02")
    worker.gpus[1].values = ECC_FAULT
    managers = {"rm1": local.audit_resourcemanager(Master(directory))["resourcemanager"]}
    report = fleet_report(Fleet({"gpu-02": local.audit(worker.apply())}, managers, None))

    assert missing_fields(parts_of, released_report("report"), report) == []


def test_the_fields_of_heals_report():
    def parts_of(report):
        node = next(node for node in report["nodes"].values() if node["faults"])
        lists = (node[name][0] for name in ("out_of_service", "faults", "history"))
        return [report, report["paused"], report["steps"][0], node, *lists]

    fleet = simulation.Fleet(20)
    fleet.nodes[0].show(0, simulation.WORN)
    steps, draft = fleet.heal(), fleet.draft()
    draft.set_switch(replace(draft.switch, paused=simulation.BY_HAND))
    report = heal_report(draft, fleet.guards.budget, {}, {}, 20) | {"acted": True, "steps": steps_of(steps)}

    assert missing_fields(parts_of, released_report("heal"), report) == []
