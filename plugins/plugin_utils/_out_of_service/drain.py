"""Sees a worker's drain to its end.

A NodeManager that restarts under an application is entered for it twice at the ResourceManager, which strikes it out
once. Such a drain would wait for ever. It ends when the NodeManager registers again with no application.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from ...module_utils._cluster.http import entries, text
from ...module_utils._cluster.node_state import YarnState
from ...module_utils._shell import excerpt
from .._ansible.options import Options
from .._observe.channel import Channel
from .._observe.node_state import observe_node
from .._observe.resourcemanager import ask, await_cluster
from .._output.lines import counted, host_list
from .._output.results import Result
from .._transaction.daemon_commands import commands
from .._transaction.host_plan import HostPlan, apply, retry_when_overtaken
from .._transaction.nodemanager_restart import node_variables
from .._transaction.transaction import Hooks

_PAUSE_SECONDS = 3


def end_drain(host: Channel, options: Options, until: float, tell: Callable[[str], None], *, dry_run: bool) -> Result:
    """Watch the node's drain until that time, and restart its NodeManager if the drain waits for nothing."""
    return retry_when_overtaken(host, options, lambda: _end_drain(host, options, until, tell, dry_run=dry_run))


def _end_drain(host: Channel, options: Options, until: float, tell: Callable[[str], None], *, dry_run: bool) -> Result:
    node = observe_node(host, options)
    daemon, at_rm = node.worker.daemon, node.at_rm
    plan, told = HostPlan(daemon), ""
    while at_rm and at_rm.state is YarnState.DECOMMISSIONING and node.worker.running:
        variables = node_variables(node, node.config, {}, 0)
        reply = ask(daemon, f"{variables['old_url']}/ws/v1/node/apps")
        live = [app for app in entries(reply, "apps", "app") if text(app, "state") != "FINISHED"]
        if reply is not None and not live:
            stop, start = commands(daemon, options)
            plan.acts, plan.variables = True, variables | {"stop_command": stop, "start_command": start}
            plan.hooks = Hooks(check_before_stop="drains_for_nothing", while_stopped="register_again")
            break
        plan.facts["waits_for"] = waits_for = _waits_for(at_rm.containers or 0, live)
        if dry_run or time.time() >= until:
            break
        if waits_for != told:
            tell(f"waiting for {(told := waits_for)}")
        time.sleep(_PAUSE_SECONDS)
        at_rm = next((each for each in await_cluster(host, options, daemon).nodes if each.id == at_rm.id), None)
        if at_rm is None:
            plan.warnings.append("a failover or restart of the ResourceManager has ended the drain, and the work on it")
    # Postponed, it has ended by itself.
    return apply(host, plan, options, dry_run=dry_run) | {"pending": None}


def _waits_for(containers: int, applications: Sequence[Any]) -> str:
    """Say what keeps a drain from ending. YARN waits for every application that has run on the node."""
    names = [f"{text(app, 'id')} ({text(app, 'user') or 'unknown user'})" for app in applications]
    whose = excerpt(host_list(names), 500) or "applications that the NodeManager does not name"
    return f"{counted(containers, 'container')} of {whose}" if containers else f"the end of {whose}, which ran here"
