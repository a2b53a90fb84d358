"""The order of a run over the fleet, from each host's own plan."""

from __future__ import annotations

from collections.abc import Mapping

from .._output.lines import ERROR, WARNING, Line, counted, grouped, messages
from .._output.results import Result


def plan_rollout(workers: Mapping[str, Result], managers: Mapping[str, Result]) -> tuple[Result, list[Line]]:
    plans = [*managers.items(), *workers.items()]
    failures = [
        (name, str(plan.get("msg") or "it was not planned"))
        for name, plan in plans
        if "needs_consent" not in plan or plan["needs_consent"]
    ]
    if failures:
        message = f"Nothing was changed, because of {counted(len(failures), 'host')}. --limit can leave workers out."
        return {"failed": True, "msg": message}, list(grouped(failures, ERROR))

    # The canary must be a node that really restarts, and best one with GPUs.
    changing = sorted(
        (name for name, plan in workers.items() if plan["changed_files"] or plan["restarted"] or plan["pending"]),
        key=lambda name: (not workers[name]["restarted"], not workers[name].get("gpus")),
    )
    rollout = {
        "resourcemanagers": sorted(managers, key=lambda name: managers[name]["ha_state"] == "ACTIVE"),
        "workers": changing,
        "largest_node": max((plan.get("size", 0) for plan in workers.values()), default=0),
        "resource_types": sorted({name for plan in workers.values() for name in plan.get("resource_types", ())}),
    }
    told = [
        *((name, effect) for name, plan in plans for effect in plan["effects"]),
        *((name, text) for name, plan in workers.items() if name not in changing for text in messages(plan)),
    ]
    return rollout, [(f"{counted(len(changing), 'worker')} of {len(workers)} to change", None), *grouped(told, WARNING)]
