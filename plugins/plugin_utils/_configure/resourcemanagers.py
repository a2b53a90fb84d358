"""Configures the ResourceManagers in turn, and leaves the cluster with an active one."""

from __future__ import annotations

from functools import partial

from ...module_utils._cluster.view import ClusterUnavailable
from .._ansible.display import show
from .._ansible.host_task import HostTask
from .._ansible.options import Options
from .._ansible.play import Play
from .._observe.channel import Channel
from .._observe.daemon import RESOURCEMANAGER, find_daemon
from .._observe.resourcemanager import await_cluster
from .._output.lines import WARNING, grouped, messages
from .._output.results import HostError, Result
from .._safe_mode.run import SAFE_MODE_TASK, Findings, run_verb
from .._transaction.transaction import Ending
from .resourcemanager import RESOURCEMANAGER_SPEC, Turn, configure_resourcemanager, roll_back_resourcemanager
from .rollout import Plans, fleet_needs

_TASK = HostTask(RESOURCEMANAGER_SPEC, "resourcemanager_config")
_NEW_FILES_FAILED = [ending.value for ending in (Ending.ROLLED_BACK, Ending.STRANDED, Ending.OUT_OF_SERVICE)]


def plan_resourcemanagers(play: Play, names: list[str], workers: Plans) -> dict[str, Result]:
    work = partial(configure_resourcemanager, dry_run=True)
    largest_node, types = fleet_needs(workers)
    return {name: play.result_on(name, _TASK, work, largest_node=largest_node, workers_types=types) for name in names}


def configure_resourcemanagers(play: Play, rollout: Result, plans: Plans, results: list[Result]) -> None:
    """Configure each in turn, and stop at the first failure. `results` gets the result of each."""
    sizes = {"largest_node": rollout["largest_node"], "workers_types": rollout["resource_types"]}
    turns: dict[str, Turn] = {}
    for name in rollout["resourcemanagers"]:
        follows_restart = any(turn.made for turn in turns.values())
        turns[name] = Turn(plans[name]["lacks_active"], name != rollout["resourcemanagers"][-1], follows_restart)
        work = partial(configure_resourcemanager, dry_run=play.is_check_mode, turn=turns[name])
        results.append(result := play.result_on(name, _TASK, work, **sizes))
        show(grouped([(name, text) for text in messages(result)], WARNING))
        if result.get("failed"):
            undone = _roll_back(play, turns) if result.get("ending") in _NEW_FILES_FAILED else []
            raise HostError(name, " ".join([result["msg"], *undone]))
    if not play.is_check_mode:
        _check_one_is_active(play, results)
        _await_safe_mode(play, results)


def _roll_back(play: Play, turns: dict[str, Turn]) -> list[str]:
    """Give the others their old files too. They came up on standby, which proves nothing of the new ones."""
    told, changed = [], [name for name, turn in turns.items() if turn.made]
    for name in changed:
        result = play.result_on(name, _TASK, partial(roll_back_resourcemanager, made=turns[name].made))
        trouble = f"{name} STILL HAS THE NEW FILES, so a failover to it may fail: {result.get('msg')}"
        told.append(trouble if result.get("failed") else f"{name}, whose log may hold the cause, is rolled back too.")
    if changed and (none_active := play.run_on(changed[-1], _TASK, _why_none_is_active)):
        told.append(f"THE CLUSTER TAKES NO JOBS, since {none_active}.")
    return told


def _check_one_is_active(play: Play, results: list[Result]) -> None:
    """Fail if a ResourceManager runs and none is active. A cluster that someone has stopped may stay so."""
    for name in [result["item"] for result in results if result["lacks_active"] or result["restarted"]][-1:]:
        if trouble := play.run_on(name, _TASK, _why_none_is_active):
            raise HostError(name, f"The cluster takes no jobs, since {trouble}. See their logs.")


def _why_none_is_active(host: Channel, options: Options) -> str | None:
    try:
        await_cluster(host, options, find_daemon(host, RESOURCEMANAGER, options))
    except ClusterUnavailable as error:
        return str(error)
    return None


def _await_safe_mode(play: Play, results: list[Result]) -> None:
    # A worker's restart would take safe mode's loan for the operator's override.
    for name in (result["item"] for result in results if result["under_safe_mode"]):
        wait = partial(run_verb, play=play, name=name, found=Findings(), dry_run=False)
        waited = play.run_on(name, SAFE_MODE_TASK, wait, safe_mode="wait", safe_mode_threshold={"nodes": 0})
        if waited.get("failed"):
            raise HostError(name, waited["msg"])
