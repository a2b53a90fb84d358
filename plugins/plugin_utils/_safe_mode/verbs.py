"""The verbs of safe mode on one ResourceManager's host."""

from __future__ import annotations

import json
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from ...module_utils._cluster.http import ANY_LIVE_APP, entries
from ...module_utils._cluster.view import ClusterUnavailable, ClusterView
from ...module_utils._options import OptionError
from ...module_utils._safe_mode import episode as files
from ...module_utils._safe_mode import hold
from ...module_utils._safe_mode.episode import ENTER, RESTART, Episode
from ...module_utils._safe_mode.loan import TemporaryResize
from ...module_utils._safe_mode.threshold import Need
from ...module_utils._shell import ProbeError, command, excerpt, text_of
from .._ansible.options import Options
from .._hadoop import java, keys, resource_types, web_addresses
from .._hadoop.files import ConfigError, Place, unreadable
from .._hadoop.version import Capability, check_versions
from .._ledger.changes import NodeReport
from .._ledger.store import read_ledger
from .._observe.channel import Channel
from .._observe.daemon import loaded, manages_files
from .._observe.named_files import check_setting
from .._observe.resourcemanager import (
    SHORT_WAIT_SECONDS,
    ask,
    await_cluster,
    ha_state,
    identity,
    observe_resourcemanager,
    started_on,
)
from .._observe.safe_mode_state import STORE, Armed, Settings, read_nodes, read_safe_mode, scheduler_of, status
from .._output.results import Result
from .._output.safe_mode_text import described
from .._settings.settings import Wanted
from .._settings.site_changes import SiteChanges
from .._transaction.host_plan import HostPlan, apply, check_reads_its_own_files, own_changes, would_not_start
from .._transaction.resourcemanager_restart import plan_rm_restart
from .._transaction.transaction import FileChange, Hooks, Phase
from . import guard_files
from .guard_files import TRY_RMADMIN, safe_mode_hooks
from .known_fleet import known_fleet
from .threshold_text import parse_threshold

_WAIT = "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms"
_DEFAULT_TIMEOUT = 300
_RELEASE_SECONDS = 30
# Asked one after the other.
_MOST_VISITS = 20


class SafeModeHost:
    def __init__(self, host: Channel, options: Options, by: str) -> None:
        self.host, self.options, self.by = host, options, by
        self.manager = observe_resourcemanager(host, options)
        self.daemon = daemon = self.manager.daemon
        self.config, self.extended = loaded(daemon, self.manager.files)
        self.mode = read_safe_mode(daemon, self.config, options["state_dir"])
        self.scheduler, self.file = scheduler_of(daemon, self.config)
        self.own_id, self.own_url = identity(daemon, self.config)
        self.cluster: ClusterView | None = None
        with suppress(ClusterUnavailable):
            self.cluster = await_cluster(
                host, options, daemon, 0 if options["safe_mode"] == "wait" else SHORT_WAIT_SECONDS
            )
        self.state = ha_state(daemon, self.own_url)
        self.active_url: str | None = self.cluster.active if self.cluster else None
        given = options["safe_mode_threshold"]
        self.asked = None if given is None else parse_threshold(given, resource_types.declared_types(self.config))

    @property
    def threshold(self) -> list[Need]:
        return self.asked if self.asked is not None else list(self.mode.armed.threshold if self.mode.armed else ())

    @property
    def timeout(self) -> int:
        return int(
            self.options["safe_mode_timeout"] or (self.mode.armed.timeout if self.mode.armed else _DEFAULT_TIMEOUT)
        )

    def status(self) -> Result:
        return status(self.daemon, self.mode, self.active_url, self.asked) | {"ha_state": self.state}

    def plan(
        self, workers: Mapping[str, str], reports: Mapping[str, NodeReport], before: Mapping[str, Any]
    ) -> HostPlan:
        """Plan the verb on this host.

        `before` has the facts of this host's plan, from before any ResourceManager was changed.
        """
        verb, plan = self.options["safe_mode"], HostPlan(self.daemon, configs=[self.extended])
        plan.facts = {"started": self.active_url and started_on(self.daemon, self.active_url), "unknown_workers": []}
        if self.options["plan_only"]:
            plan.facts |= self._for_peers()
        if verb == "leave" and (self.mode.is_on or self.mode.episode):
            self._install(plan, self.mode.armed)
            self._call(plan, "leave", f"{self.by} has left it")
        elif verb == "disarm" and self.mode.armed:
            self._disarm(plan, self.mode.armed)
        elif verb in ("enter", "restart", "arm"):
            self._check(verb)
            self._warn_of_unshared_store(plan)
            self._learn_fleet(plan, workers, reports, [TemporaryResize(**each) for each in before.get("loans", ())])
            {"enter": self._enter, "restart": self._restart, "arm": self._arm}[verb](plan, before)
        return plan

    @property
    def _is_entered(self) -> bool:
        return self.mode.is_on and self.mode.has_guard and not (self.mode.episode and self.mode.episode.leaving)

    def _for_peers(self) -> Result:
        """Give what the other ResourceManagers' plans must know of this host's safe mode."""
        episode = self.mode.episode if self._is_entered else None
        return {
            "shares_hold": self.scheduler == hold.MUTABLE,
            "loans": [asdict(loan) for loan in self.mode.loans],
            "threshold_in_force": episode and [asdict(need) for need in episode.threshold],
        }

    def _check(self, verb: str) -> None:
        check_versions(self.daemon.version, self.cluster.version if self.cluster else None)
        if self.scheduler is None:
            message = f"{self.config.trimmed(keys.SCHEDULER)} {self.file} cannot hold applications".replace("  ", " ")
            raise ConfigError(
                message, "Safe mode needs the Capacity Scheduler, or the Fair Scheduler with a local file."
            )
        if self.scheduler != hold.FAIR and not self.daemon.release.has(Capability.APPLICATION_LIMIT):
            raise ConfigError(
                f"the Capacity Scheduler of Hadoop {self.daemon.version} cannot hold applications: it has no "
                "max-parallel-apps, and its other limits reject applications or let one through in each queue",
                "It can from 3.3.1, and the Fair Scheduler always can.",
            )
        if verb != "enter" and not self.threshold:
            raise OptionError(f"{verb} needs gpufleet_safe_mode_threshold, such as {{vcores: 8, yarn.io/gpu: 3}}")
        if self.scheduler == hold.MUTABLE:
            if verb == "arm" or self.cluster is None:
                raise ConfigError(
                    "a mutable store takes a hold only from a running ResourceManager",
                    "Use enter or restart while one is active.",
                )
            if verb == "restart" and self.config.trimmed(STORE) == "memory":
                raise ConfigError("a store in memory loses the hold in a restart", "Use a leveldb, zk or fs store.")
            return
        if not manages_files(self.daemon, self.options):
            owner = self.daemon.managed_by or "another tool"
            raise ConfigError(f"{owner} owns the scheduler's file, where the hold goes", "Set gpufleet_manage_config.")
        if self.scheduler == hold.CAPACITY:
            check_reads_its_own_files(self.config)
        content = self.daemon.user.read_file(self.file)
        if not isinstance(content, bytes):
            raise unreadable(self.file, content)
        if self.scheduler == hold.FAIR:
            check_setting(self.daemon, keys.FAIR_ALLOCATIONS, self.file)
        info = self.daemon.user.paths_in(self.daemon.user.run(command("section", "paths", "inspect", self.file)))[
            self.file
        ]
        if not (info.mode or 0) & stat.S_IWUSR:
            raise ConfigError("the scheduler's file is read-only", "Let its owner write it.", Place(self.file))
        try:
            held = hold.with_hold(self.scheduler, content)
        except ValueError as error:
            raise ConfigError(str(error), "Mend the file.", Place(self.file)) from None
        if self.scheduler == hold.CAPACITY and self._limit_with(held) != "0":
            raise ConfigError(
                f"a hold would not override {hold.KEY}", "Remove its <final>.", self.extended.place(hold.KEY)
            )

    def _warn_of_unshared_store(self, plan: HostPlan) -> None:
        store = self.config.trimmed(STORE)
        if store in ("memory", "leveldb") and len(web_addresses.resourcemanager_addresses(self.config)) > 1:
            lasting = ". The hold would stay in the old store, which parks every job when it is in use again"
            plan.warnings.append(
                f"each ResourceManager has a {store} store of its own, so a failover ends safe mode"
                f"{lasting if store == 'leveldb' else ''}. Set {STORE} to zk"
            )

    def _limit_with(self, content: bytes) -> str | None:
        daemon = self.daemon
        loaded_files = daemon.files_read_by(lambda path: content if path == self.file else daemon.user.read_file(path))
        return loaded_files.extended.get(hold.KEY) if loaded_files.extended else None

    def _learn_fleet(
        self,
        plan: HostPlan,
        workers: Mapping[str, str],
        reports: Mapping[str, NodeReport],
        loans: Sequence[TemporaryResize],
    ) -> None:
        nodes = read_nodes(self.daemon, self.active_url) if self.active_url else []
        fleet = known_fleet(
            self.mode.fleet,
            nodes,
            [*self.mode.loans, *loans],
            read_ledger(self.daemon, self.options["state_dir"]),
            self._others_workers() | dict(workers),
            reports,
        )
        plan.facts["unknown_workers"] = [
            node.name for node in fleet.nodes.values() if node.size is None and node.name in workers
        ][:_MOST_VISITS]
        # A guard that is at work has its own view, and a peer's loan may be in the totals.
        if not self.mode.episode:
            plan.changes += self._own({files.FLEET: files.record_text(asdict(fleet)).encode()})

    def _others_workers(self) -> dict[str, str]:
        """List the workers that the job's other slices have entered, which this one must keep."""
        nodes = self.mode.fleet.nodes if self.options["sliced"] else {}
        return {node.name: host for host, node in nodes.items() if node.name}

    def _own(self, contents: Mapping[str, bytes | None], phase: Phase = Phase.EARLY) -> list[FileChange]:
        paths = {
            name if name.startswith("/") else f"{self.options['state_dir']}/{name}": each
            for name, each in contents.items()
        }
        return own_changes(self.daemon, paths, phase, {})

    def _install(self, plan: HostPlan, armed: Armed | None) -> None:
        daemon, options = self.daemon, self.options
        assert daemon.user.account is not None
        self._check_python()
        if armed and self.scheduler == hold.FAIR and self.mode.settings and self.mode.settings.file != self.file:
            # Also when leaving: the next start would put a hold there.
            check_setting(daemon, keys.FAIR_ALLOCATIONS, self.file)
        addresses = web_addresses.resourcemanager_addresses(self.config)
        peers = [web_addresses.url(self.config, *address) for name, address in addresses.items() if name != self.own_id]
        settings = Settings(
            self.scheduler or "", self.file, daemon.user.account.name, self.own_url, tuple(peers), armed
        )
        contents = {
            "bin/guard.pyz": guard_files.program(),
            files.SETTINGS: files.record_text(asdict(settings)).encode(),
        }
        # Only a running daemon tells its Java and its home.
        if daemon.process or self.mode.settings is None:
            contents["bin/safe-mode.sh"] = guard_files.library(daemon, options)
        plan.changes += self._own(contents)

    def _check_python(self) -> None:
        python = self.options["rm_python"]
        test = command(python, "-I", "-S", "-c", "import sys; sys.exit(sys.version_info < (3, 8))").strip()
        replacer = f"replacer=''; [ \"$my_uid\" != 0 ] || replacer=$({command('who_can_replace', python).strip()})\n"
        reply = self.host(f'{replacer}value replacer "$replacer"\n[ -n "$replacer" ] || section python {test}\n')
        if text_of(reply, "replacer") or reply["python"].status != 0:
            fault = (
                "can be replaced by others than root" if text_of(reply, "replacer") else "is not Python 3.8 or later"
            )
            raise ConfigError(f"the guard's {python} {fault}", "Set gpufleet_rm_python.")

    def _call(self, plan: HostPlan, *arguments: str) -> None:
        plan.acts = True
        plan.hooks = Hooks(verify=f"{command(*guard_files.guard_command(self.options, *arguments)).strip()} 2>&1 9>&-")

    def _episode(self, cause: str, before: Mapping[str, Any]) -> Episode:
        limit = before.get("old_limit") if "old_limit" in before else self._stored_limit()
        return Episode(cause, self.threshold, self.timeout, self.by, old_start=before.get("started"), old_limit=limit)

    def _stored_limit(self) -> str | None:
        if self.scheduler != hold.MUTABLE:
            return None
        reply = ask(self.daemon, f"{self.active_url}/ws/v1/cluster/scheduler-conf")
        if reply is None:
            raise ProbeError("the scheduler's store cannot be read; the daemon's user must be one of YARN's admins")
        stored = hold.StoredLimit.of(reply)
        return stored.operators_limit(stored.limit)

    def _enter(self, plan: HostPlan, before: Mapping[str, Any]) -> None:
        if self._is_entered:
            plan.changes = []
            if self.asked not in (None, self.mode.episode and self.mode.episode.threshold):
                plan.warnings.append("it is in safe mode already, with another threshold; leave first to change that")
            return
        self._install(plan, self.mode.armed)
        episode = self._episode(ENTER, before)
        # A guard knows its peer's loan only if both have the same threshold.
        if (in_force := before.get("threshold_in_force")) is not None:
            episode.threshold = [Need(**each) for each in in_force]
            if self.asked not in (None, episode.threshold):
                plan.warnings.append("it takes the threshold of the ResourceManager that is in safe mode already")
        plan.facts["old_limit"] = episode.old_limit
        self._call(plan, "begin", json.dumps(asdict(episode)))
        apps = self.state == "ACTIVE" and ask(self.daemon, f"{self.own_url}/ws/v1/cluster/apps", **ANY_LIVE_APP)
        if entries(apps, "apps", "app"):
            plan.warnings.append(
                "the hold does not bind the applications that are here already, so nothing is lent until they end or "
                "the ResourceManager restarts. Not protected, while no running node is large enough: their further "
                "requests, and a new job whose application master itself needs such a node"
            )

    def _restart(self, plan: HostPlan, before: Mapping[str, Any]) -> None:
        start = self.manager.startup
        if start.will_start is False and start.cause:
            raise would_not_start(self.daemon, start.cause)
        planned = plan_rm_restart(self.manager, self.cluster, self.extended, self.options, awaits_nodes=False)
        if isinstance(planned, str):
            raise ConfigError(f"the ResourceManager is not restarted: {planned}", "See docs/safe-mode.md.")
        self._install(plan, self.mode.armed)
        episode = self._episode(RESTART, {"started": plan.facts["started"], **before})
        plan.restart, plan.facts["old_limit"] = planned, episode.old_limit
        plan.hooks = safe_mode_hooks(
            self.options, episode, is_up=bool(self.cluster), in_store=self.scheduler == hold.MUTABLE
        )
        if not self.mode.armed and (wait := self._wait_ms()) < self.options["safe_mode_startup_wait"] * 1000:
            plan.warnings.append(
                f"the start-up wait is {wait // 1000} s; if the first node registers later than that, requests are "
                "refused for the few seconds that the loan takes. Arming makes it longer"
            )

    def _wait_ms(self) -> int:
        wait = java.parse_setting_integer(self.config.get(_WAIT) or "", 64)
        return 10_000 if wait is None else wait

    def _arm(self, plan: HostPlan, before: Mapping[str, Any]) -> None:
        old, wanted = self.mode.armed, self.options["safe_mode_startup_wait"] * 1000
        armed = replace(old or Armed((), 0), threshold=tuple(self.threshold), timeout=self.timeout)
        is_ours = armed.wait is not None and self.config.raw(_WAIT) == armed.wait
        if self._wait_ms() < wanted or is_ours:
            armed = replace(armed, wait=str(wanted), old_wait=armed.old_wait if is_ours else self.config.raw(_WAIT))
            self._set_wait(plan, armed.wait)
        self._install(plan, armed)
        plan.hooks = Hooks(prepare=TRY_RMADMIN if self.cluster else "yarn version")
        plan.changes += self._own(units := guard_files.units(self.daemon, self.options))
        if not units:
            hook = command(*guard_files.guard_command(self.options, "hook")).strip()
            plan.warnings.append(
                f"there is no systemd unit: run this as root before each start, and ignore its status: {hook}"
            )

    def _disarm(self, plan: HostPlan, armed: Armed) -> None:
        if armed.wait is not None and self.config.raw(_WAIT) == armed.wait:
            self._set_wait(plan, armed.old_wait)
        assert self.mode.settings is not None
        content = files.record_text(asdict(replace(self.mode.settings, armed=None)))
        units = dict.fromkeys(guard_files.units(self.daemon, self.options))
        plan.changes += self._own({**units, files.SETTINGS: content.encode()}, Phase.LATE)

    def _set_wait(self, plan: HostPlan, value: str | None) -> None:
        site = SiteChanges(self.daemon)
        site.apply([Wanted(_WAIT, value)])
        plan.changes += site.changes()


def change_safe_mode(
    host: Channel,
    options: Options,
    by: str,
    planner: Callable[[SafeModeHost], HostPlan],
    *,
    dry_run: bool,
) -> Result:
    manager = SafeModeHost(host, options, by)
    result = apply(host, planner(manager), options, dry_run=dry_run)
    if result["pending"]:
        result |= {
            "failed": True,
            "msg": f"The ResourceManager was not restarted: {result['pending']}.",
            "pending": None,
        }
    if result["changed"] and not dry_run:
        manager = SafeModeHost(host, options, by)
    result["safe_mode"] = manager.status()
    if options["safe_mode"] == "leave" and manager.mode.is_on and not (dry_run or result.get("failed")):
        still_on = "jobs are still parked, since the active ResourceManager's guard holds them; run leave on its host"
        result["notes"] = [*result["notes"], still_on]
    if options["safe_mode"] == "get" and not options["plan_only"]:
        if manager.mode.is_abandoned:
            text = "Safe mode still holds jobs back or has a node enlarged, but its guard has stopped running"
            return result | {"failed": True, "msg": f"{text}; run gpufleet_safe_mode=leave."}
        if manager.mode.is_stuck:
            return result | {"failed": True, "msg": "Safe mode should have ended, and its guard cannot end it."}
    return result


def await_safe_mode(host: Channel, options: Options, began: float, tell: Callable[[list[str]], None]) -> Result:
    told: list[str] = []
    while True:
        manager = SafeModeHost(host, options, "")
        now = manager.status()
        if (lines := list(described(now))) != told:
            tell(told := lines)
        # A standby's hold binds nobody.
        is_held = now["on"] and manager.state != "STANDBY"
        if now["progress"] is not None and not is_held and all(part["met"] for part in now["progress"]):
            return {"safe_mode": now}
        # A guard whose own time is up needs a moment to release.
        episode = manager.mode.episode
        is_ending = is_held and now["guard"] and episode and episode.deadline <= manager.daemon.now
        if time.time() - began >= manager.timeout + (_RELEASE_SECONDS if is_ending else 0):
            why = "; ".join(lines) if manager.cluster else "no ResourceManager is active"
            return {
                "safe_mode": now,
                "failed": True,
                "msg": f"The cluster is not ready after {manager.timeout} s: {excerpt(why, 1000)}",
            }
        time.sleep(1)
