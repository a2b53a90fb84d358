"""The groups that the inventory plugin makes by itself."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._gpu.model import UNKNOWN
from .._hadoop import keys


def of_node(node: Mapping[str, Any]) -> Iterator[str]:
    yield _name("yarn_state", node["state"])
    yield from [_name("yarn_rack", node["rack"])] if node["rack"] else ()
    yield from (_name("yarn_label", label) for label in node["labels"])
    yield from ["yarn_gpu_nodes"] if (node["total"] or {}).get(keys.GPU) else ()


def of_sweep(result: Mapping[str, Any]) -> Iterator[str]:
    facts = result["facts"] or {"verdict": UNKNOWN, "driver_version": None, "gpus": []}
    yield from () if result["reachable"] else ["ssh_unreachable"]
    yield _name("gpu_verdict", facts["verdict"])
    yield from [_name("gpu_driver", facts["driver_version"])] if facts["driver_version"] else ()
    yield from sorted({_name("gpu_model", gpu["model"]) for gpu in facts["gpus"] if gpu["model"]})


def _name(prefix: str, text: str) -> str:
    return "_".join([prefix, *re.findall(r"[a-z0-9]+", text.lower())])[:100]
