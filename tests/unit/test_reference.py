"""The documentation and the code agree."""

import json
import re
from typing import Any, get_type_hints

import pytest
import yaml

from plugins.inventory.cluster import DOCUMENTATION
from plugins.plugin_utils._ansible.options import Options
from plugins.plugin_utils._ansible.variables import TASK_ONLY
from plugins.plugin_utils._audit.cluster import fleet_report
from plugins.plugin_utils._audit.rules import audit  # noqa: F401
from plugins.plugin_utils._audit.rules.fleet import Fleet
from plugins.plugin_utils._audit.rules.rule import RULES
from tests.lab import local
from tests.lab.setups import Master
from tools.generate_docs import ROLES
from tools.module_docs import PUBLIC_TASKS, ROOT, TASKS, documented_options, documented_variables, spec_of


def without(options, key):
    return {name: {k: v for k, v in option.items() if k != key} for name, option in options.items()}


@pytest.mark.parametrize("task", PUBLIC_TASKS)
def test_documented_options_are_the_real_ones(task):
    assert without(documented_options(task), "description") == without(spec_of(task), "no_log")


def test_a_private_task_reads_each_variable_as_it_is_documented():
    for task in set(TASKS) - {*PUBLIC_TASKS, "_rejoin"}:
        spec = {name: option for name, option in spec_of(task).items() if name not in TASK_ONLY}

        assert without(documented_variables(task), "description") == without(spec, "no_log"), task


def test_each_option_has_the_type_that_its_spec_gives():
    plain = {"str": str, "path": str, "int": int, "bool": bool, "float": float, "dict": dict[Any, Any]}
    lists = {"str": list[str], "dict": list[dict[str, Any]]}
    specs = [spec_of(task) for task in TASKS if task != "_rejoin"]

    def type_of(option):
        if option["type"] == "raw":
            return Any
        kind = plain.get(option["type"]) or lists[option["elements"]]
        return kind if "default" in option or option.get("required") else kind | None

    specified = {(name, type_of(option)) for spec in specs for name, option in spec.items()}

    assert specified ^ set(get_type_hints(Options).items()) == set()


def test_ansible_doc_reads_every_task(controller):
    process = controller.run("ansible-doc", "--json", *(f"gpufleet.yarn.{task}" for task in TASKS))

    assert sorted(json.loads(process.stdout)) == [f"gpufleet.yarn.{task}" for task in TASKS]


@pytest.mark.parametrize(
    ("kind", "names"),
    [("inventory", ["cluster"]), ("filter", ["device_list", "smi_facts"]), ("role", sorted(ROLES))],
)
def test_ansible_doc_reads_the_other_plugins_and_every_public_role(controller, kind, names):
    qualified = [f"gpufleet.yarn.{name}" for name in names]
    output = controller.run("ansible-doc", "-t", kind, "--json", *qualified).stdout
    # ansible-core 2.22 first warns of a collection of its own.
    assert sorted(json.loads(output[output.index("{\n") :])) == qualified
    assert {path.name for path in (ROOT / "roles").glob("[!_]*")} == set(ROLES)


def test_the_inventory_plugin_reads_the_options_that_it_documents():
    source = (ROOT / "plugins/inventory/cluster.py").read_text().partition("class InventoryModule")[2]
    assert [name for name in yaml.safe_load(DOCUMENTATION)["options"] if f'"{name}"' not in source] == ["plugin"]


def test_every_field_of_the_report_is_described(host, directory):
    masters = {"rm1": local.audit_resourcemanager(Master(directory))["resourcemanager"]}
    report = fleet_report(Fleet({"a": local.audit(host, expected_gpus=5)}, masters, None))
    entry = report["hosts"]["a"]
    parts = [
        report,
        report["cluster"],
        masters["rm1"],
        entry,
        entry["gpus"][0],
        entry["nodemanager"],
        entry["findings"][0],
    ]

    described = set(re.findall(r"`(\w+)`", (ROOT / "docs/report.md").read_text()))

    assert {field for part in parts for field in part} - described == set()


def test_every_rule_fires_in_a_test():
    """As the first word of a table's case, in a list of findings that is compared, or as a finding that is read."""
    text = " ".join(" ".join(path.read_text().split()) for path in (ROOT / "tests").rglob("test_*.py"))
    text = re.sub(r'disabled_rules"?\]? ?= ?\[[^]]*\]', "", text)

    def fires(name):
        forms = (
            rf'\( ?"{name}", "',
            rf'[:=,(] ?\["{name}"\]',
            rf'finding_of\([^=]*?"{name}"\)',
            rf'"{name}" in [\w.]*rules(_of)?\(',
        )
        return re.search("|".join(forms), text)

    assert [name for name in RULES if not fires(name)] == []
