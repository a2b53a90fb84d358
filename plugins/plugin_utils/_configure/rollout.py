"""The order of a run over the fleet, from each host's own plan."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._options import OptionError, Spec
from .._ansible.options import Options
from .._ledger.budget import Share
from .._output.acts import will_do
from .._output.lines import WARNING, Line, counted, grouped, host_list, messages
from .._output.results import Refusal, Result, error_in

ROLLOUT_SPEC: Spec = {
    "canary_tasks": {"type": "path"},
    "batch_size": {"type": "str", "default": "10%"},
    "allow_gpu_loss": {"type": "bool", "default": False},
}
_TOLERATED_LOSS = Share(10, is_percentage=True)
Plans = Mapping[str, Mapping[str, Any]]


def rollout_settings(options: Options) -> Result:
    """Check the canary's tasks and the batch size, and give them as the worker's play needs them."""
    check = options["canary_tasks"] and Path(options["canary_tasks"]).absolute()
    if check and not check.is_file():
        raise OptionError(f"gpufleet_canary_tasks: there is no file {check} on the controller")
    batch_size = options["batch_size"].replace(" ", "")
    if not batch_size.removesuffix("%").isdecimal() or not int(batch_size.removesuffix("%")):
        raise OptionError(f"gpufleet_batch_size must be like 5 or 10%, not {options['batch_size']!r}")
    return {"canary_tasks": check and str(check), "batch_size": batch_size}


def fleet_needs(workers: Plans) -> tuple[int, list[str]]:
    """Give what the ResourceManagers must allow for: the GPUs of the largest worker, and the user's resource types."""
    largest_node = max((plan.get("size", 0) for plan in workers.values()), default=0)
    return largest_node, sorted({name for plan in workers.values() for name in plan.get("resource_types", ())})


def _refuse_wide_loss(workers: Plans) -> None:
    """Refuse to act on a fault that many nodes share, which is likelier a driver's upgrade than dead cards."""
    lost = {name: plan["gpus_lost"] for name, plan in workers.items() if plan.get("gpus_lost")}
    before = [plan.get("gpus", 0) + lost.get(name, 0) for name, plan in workers.items()]
    if len(lost) > 1 and sum(lost.values()) > _TOLERATED_LOSS.of(sum(before), max(before)):
        cause = next((note for name in lost for note in workers[name]["notes"]), "see the audit")
        raise Refusal(
            f"faults on {host_list(list(lost))} would take the GPUs on offer from {sum(before)} to "
            f"{sum(before) - sum(lost.values())} ({cause}). Mend them, or set gpufleet_allow_gpu_loss: true"
        )


def plan_rollout(
    workers: Plans, managers: Plans, options: Options, *, is_check_mode: bool
) -> tuple[Result, list[Line]]:
    """Order the hosts that change, and say what will happen. Refuse if any host cannot be configured."""
    plans = [*managers.items(), *workers.items()]
    at_fault = {name: error_in(plan) for name, plan in plans if "needs_consent" not in plan or plan["needs_consent"]}
    if at_fault:
        hint = " --limit can leave workers out." if at_fault.keys() & workers.keys() else ""
        raise Refusal(f"{Refusal.because_of(at_fault)}{hint}", at_fault)

    if not options["allow_gpu_loss"]:
        _refuse_wide_loss(workers)

    # The canary must be a node that really restarts, and best one with GPUs.
    changing = sorted(
        (name for name, plan in workers.items() if plan["changed_files"] or plan["restarted"] or plan["pending"]),
        key=lambda name: (
            not workers[name].get("is_unproven_canary"),
            not workers[name]["restarted"],
            not workers[name].get("gpus"),
        ),
    )
    largest_node, types = fleet_needs(workers)
    rollout: Result = {
        "resourcemanagers": sorted(managers, key=lambda name: managers[name]["ha_state"] == "ACTIVE"),
        "workers": changing,
        "largest_node": largest_node,
        "resource_types": types,
    }
    told = [
        *((name, effect) for name, plan in plans for effect in plan["effects"]),
        *((name, text) for name, plan in workers.items() if name not in changing for text in messages(plan)),
    ]
    if not options["canary_tasks"]:
        accepted = "it has not passed the canary's tasks, and this run has none to ask of it"
        told += [(name, accepted) for name, plan in workers.items() if plan.get("is_unproven_canary")]
    in_order = {name: managers[name] for name in rollout["resourcemanagers"]} | {
        name: workers[name] for name in changing
    }
    acts = [
        (name, will_do(plan["acts"], is_check_mode=is_check_mode))
        for name, plan in in_order.items()
        if plan.get("acts")
    ]
    acts += [(name, "its new settings must wait") for name, plan in in_order.items() if plan["pending"]]
    first = f", {changing[0]} first" if changing[1:] else ""
    heading = f"{counted(len(changing), 'worker')} of {len(workers)} to change{first}"
    return rollout, [(heading, None), *grouped(acts, ""), *grouped(told, WARNING)]
