"""Reads the JSON of `dcgmi diag`, versions 3 and 4, for one GPU."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from .._records.repair import Outcome

_ROOTS = ("DCGM GPU Diagnostic", "DCGM Diagnostic")
# The other category, Deployment, only checks the software.
_CATEGORIES_WITH_LOAD = ("Integration", "Hardware", "Stress")
_ISOLATE, _CONFIGURATION, _RESET = 2, 5, 6


def dcgm_outcome(output: str) -> tuple[str, str]:
    """Give the outcome and its reason. The exit status cannot tell: errors of set-up fail it, and skips pass."""
    try:
        # A complaint about the daemon may come before the JSON.
        document = json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
        report = next(document[root] for root in _ROOTS if root in document)
        results = list(_results(report))
    except (ValueError, StopIteration, TypeError, AttributeError, KeyError, RecursionError):
        return Outcome.NOT_RUN, output
    failures = [(is_load, name, _warnings(result)) for is_load, name, result in results if result["status"] == "Fail"]
    for is_load, name, warnings in failures:
        severities = {severity for severity, _ in warnings}
        if severities & {_ISOLATE, _RESET} or (is_load and severities != {_CONFIGURATION}):
            return Outcome.FAILED, f"{name}: {'; '.join(text for _, text in warnings) or 'it has failed'}"
    passed = [name for is_load, name, result in results if is_load and result["status"] == "Pass"]
    complaints = [text for is_load, _, warnings in failures for _, text in warnings if is_load or not passed]
    if passed and not (complaints or report.get("runtime_error")):
        return Outcome.PASSED, ", ".join(dict.fromkeys(passed))
    return Outcome.NOT_RUN, str(report.get("runtime_error") or "; ".join(complaints) or "no test that applies load ran")


def _results(report: Any) -> Iterator[tuple[bool, str, dict[str, Any]]]:
    for category in report.get("test_categories") or ():
        for test in category["tests"]:
            for result in test.get("results") or ():
                yield category["category"] in _CATEGORIES_WITH_LOAD, str(test["name"]), {"status": None, **result}


def _warnings(result: dict[str, Any]) -> list[tuple[int | None, str]]:
    """Give each warning's severity and text. Before 3.2 there is one text, and 3.3 has two names for it."""
    warnings = result.get("warnings") or []
    found = []
    for each in warnings if isinstance(warnings, list) else [warnings]:
        fields = each if isinstance(each, dict) else {"warning": each}
        severity = fields.get("error_severity")
        found.append(
            (severity if isinstance(severity, int) else None, str(fields.get("warning") or fields.get("warnings")))
        )
    return found
