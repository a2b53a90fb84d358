"""The options that each task documents, with those of its fragments."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

import yaml

from plugins.doc_fragments._options import ModuleDocFragment

ROOT = Path(__file__).resolve().parents[1]
TASKS = sorted(path.stem for path in (ROOT / "plugins/modules").glob("*.py"))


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
