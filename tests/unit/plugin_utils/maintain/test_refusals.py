"""`maintain` refuses what it could not carry out, before it touches a node."""

import pytest

from plugins.action._claim_maintenance import ActionModule
from plugins.module_utils._options import OptionError
from plugins.plugin_utils._ansible.variables import validated
from plugins.plugin_utils._maintain.rollout import check_spelling, rollout_of


@pytest.mark.parametrize(
    ("tasks", "options", "told"),
    [
        ("- raw: id\n", {"rollout": None}, "gpufleet_rollout must name the rollout"),
        ("- raw: id\n", {"rollout": "two words"}, "gpufleet_rollout must name the rollout"),
        ("- raw: id\n", {"force": "yes"}, "never forced past the budget or the gate"),
        ("- raw: id\n", {"force_past": "hdfs, Gate"}, "never forced past the budget or the gate"),
        ("- raw: id\n", {"maintain_on_deadline": "kill"}, "needs gpufleet_maintain_deadline"),
        ("- raw: id\n", {"maintain_tasks": "/no/such.yml"}, "there is no file /no/such.yml"),
        ("- raw: id\n", {"maintain_tasks": None}, "there is nothing to do"),
        ("- hosts: all\n  tasks: []\n", {}, "must hold a list of tasks, and no play"),
        ("", {}, "must hold a list of tasks"),
        ("- raw: [\n", {}, "is no YAML"),
    ],
)
def test_it_is_refused_with_the_cause(directory, tasks, options, told):
    (directory / "tasks.yml").write_text(tasks)
    given = {"rollout": "r", "maintain_tasks": str(directory / "tasks.yml")} | options

    with pytest.raises(OptionError, match=told):
        rollout_of(None, validated(ActionModule.spec, given))


@pytest.mark.parametrize("name", ["maintain_window", "targets", "maintain_time_zone"])
def test_a_misspelt_limit_is_refused(name):
    check_spelling(["gpufleet_maintain_windows", "gpufleet_reasn", "driver"])

    with pytest.raises(OptionError, match=f"gpufleet_{name} is no variable of ours"):
        check_spelling([f"gpufleet_{name}"])
