"""The options that each task documents, with those of its fragments."""

from __future__ import annotations

import ast
import importlib
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from plugins.doc_fragments._options import ModuleDocFragment
from plugins.plugin_utils._ansible.variables import TASK_ONLY

ROOT = Path(__file__).resolve().parents[1]
TASKS = sorted(path.stem for path in (ROOT / "plugins/modules").glob("*.py"))
PUBLIC_TASKS = [task for task in TASKS if not task.startswith("_")]


def _part(task: str, name: str) -> dict[str, Any]:
    tree = ast.parse((ROOT / f"plugins/modules/{task}.py").read_text())
    values = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    return dict(yaml.safe_load(ast.literal_eval(values[name])))


def documented_returns(task: str) -> dict[str, dict[str, Any]]:
    return _part(task, "RETURN")


def documented_options(task: str) -> dict[str, dict[str, Any]]:
    documentation = _part(task, "DOCUMENTATION")
    options: dict[str, dict[str, Any]] = documentation.get("options", {})
    for fragment in documentation["extends_documentation_fragment"]:
        name = fragment.removeprefix("gpufleet.yarn._options").lstrip(".").upper() or "DOCUMENTATION"
        options |= yaml.safe_load(getattr(ModuleDocFragment, name))["options"]
    return options


def spec_of(task: str) -> dict[str, dict[str, Any]]:
    """Give a task's options, with those that it reads from the other hosts that it reaches."""
    action = importlib.import_module(f"plugins.action.{task}").ActionModule
    return {**getattr(action, "host_spec", {}), **action.spec}


def documented_variables(task: str) -> dict[str, dict[str, Any]]:
    """Give the documentation of each option of a task that has a variable. A private task shares that of others."""
    options = documented_options(task) if task in PUBLIC_TASKS else _shared_options()
    return {name: options[name] for name in spec_of(task) if name not in TASK_ONLY and task != "_rejoin"}


@cache
def _shared_options() -> dict[str, dict[str, Any]]:
    groups = [yaml.safe_load(fragment)["options"] for fragment in (ModuleDocFragment.ROLES, ModuleDocFragment.BUDGET)]
    groups += map(documented_options, PUBLIC_TASKS)
    return {name: option for options in groups for name, option in options.items()}
