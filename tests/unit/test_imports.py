"""Imports point one way: down the list in docs/development.md."""

import ast
import re
import sys
from functools import cache
from importlib.util import resolve_name

from tools.module_docs import ROOT

PLUGINS = ROOT / "plugins"
ENTRY_POINTS = ("action", "modules", "inventory", "filter", "doc_fragments")
# What needs no row of its own, and the row at whose level it stands.
BESIDE = dict.fromkeys(ENTRY_POINTS, "action")


def documented_levels():
    section = (ROOT / "docs/development.md").read_text().partition("## Architecture")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \|", section)
    levels = {place: level for level, row in enumerate(rows) for place in re.findall("`(.*?)`", row)}
    return {place: levels[row] for place, row in BESIDE.items()} | levels


def place_of(module):
    top, *rest = module.split(".")[1:]
    return f"{top}/{rest[0]}" if top == "plugin_utils" else top


@cache
def imports():
    """Each importing module, with the whole name of each thing that it imports."""
    return list(_imports())


def _imports():
    for path in sorted(PLUGINS.rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                source = source.removeprefix("ansible_collections.gpufleet.yarn.")
                yield from ((module, f"{source}.{alias.name}") for alias in node.names)


def test_imports_point_down_the_list():
    levels = documented_levels()
    ours = [(module, name) for module, name in imports() if name.startswith("plugins.")]

    upward = [
        (module, name)
        for module, name in ours
        if levels[place_of(name)] < levels[place_of(module)]
        or (place_of(name) in ENTRY_POINTS and place_of(module) not in ENTRY_POINTS)
    ]

    assert ours
    assert upward == []


def test_what_may_run_on_a_host_needs_only_the_standard_library():
    names = {name for module, name in imports() if module.startswith("plugins.module_utils.")}

    outside = {name.partition(".")[0] for name in names if not name.startswith("plugins.module_utils.")}

    assert "re" in outside
    assert outside - sys.stdlib_module_names == set()


def test_a_module_takes_nothing_from_the_controllers_side():
    assert [pair for pair in imports() if place_of(pair[0]) == "modules" and ".plugin_utils." in pair[1]] == []
