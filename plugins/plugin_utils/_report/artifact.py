"""What a run hands to the next job of an AWX workflow. That job gets it as variables, so it has no text of a node's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._gpu.model import FAILED
from .document import Report, needs_attention

Artifact = dict[str, Any]

_PLAIN = re.compile(r"[\w.:/-]{1,80}", re.ASCII)


def slice_name(play_hosts: Iterable[str], *, is_sliced: bool) -> str | None:
    """AWX does not tell a job which slice it is, so a slice goes by its first host."""
    return re.sub(r"\W", "_", min(play_hosts), flags=re.ASCII) if is_sliced else None


def published(playbook: str, content: Mapping[str, Any], part: str | None) -> Artifact:
    """A workflow keeps one value for each name, so each slice has its own."""
    return {f"gpufleet_artifact_{part}" if part else "gpufleet_artifact": {"playbook": playbook, **content}}


def of_audit(report: Report, *, failed: bool) -> Artifact:
    def rules(owner: Mapping[str, Any]) -> list[str]:
        return sorted({item["rule"] for item in owner["findings"]})

    return {
        "failed": failed,
        "totals": report["totals"],
        "cluster_rules": rules(report["cluster"]),
        "hosts": {
            name: {
                "verdict": host["verdict"],
                "failed_gpus": [
                    _word(gpu["uuid"] or gpu["pci_bus_id"]) for gpu in host["gpus"] if gpu["verdict"] == FAILED
                ],
                "rules": rules(host),
            }
            for name, host in report["hosts"].items()
            if needs_attention(host)
        },
    }


def of_heal(report: Report, *, failed: bool) -> Artifact:
    hosts: dict[str, Artifact] = {name: {"swept": False, "steps": []} for name in report["not_swept"]}
    for step in report["steps"]:
        told = {"kind": step["kind"], "subject": _word(step["subject"]), "outcome": outcome_of(step)}
        hosts.setdefault(step["host"], {"swept": True, "steps": []})["steps"].append(told)
    return {
        "failed": failed,
        **{name: report[name] for name in ("acted", "swept", "budget", "working_gpus_out")},
        **{name: bool(report[name]) for name in ("paused", "breaker")},
        "hosts": hosts,
    }


def outcome_of(step: Mapping[str, Any]) -> str:
    return "withheld" if step["withheld"] else "failed" if step["error"] else "taken"


def of_changes(results: Mapping[str, Mapping[str, Any]], *, failed: bool) -> Artifact:
    return {
        "failed": failed,
        "hosts": {
            name: {key: bool(result.get(key)) for key in ("changed", "restarted", "pending", "failed")}
            for name, result in results.items()
        },
    }


def _word(text: str | None) -> str | None:
    return text if text and _PLAIN.fullmatch(text) else None
