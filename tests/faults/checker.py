"""What must hold after every fault. It asks the daemons and reads the files, and takes no playbook's word."""

import fcntl
import json
import xml.etree.ElementTree as ET
from contextlib import suppress

from tests.lab.operating import total
from tests.lab.yarn import wait_for

from .cluster import APPLICATION_LIMIT, BUDGET, BUSY, COMMENT, EXCLUSIONS, GPUS, IDLE, OVERRIDE, commented_files
from .monitor import marks_of
from .stories import MARKER

_LEFTOVERS = ("ledger.lease", "restarting-*.json", "*.new", "*.gpufleet-new")


def violations(cluster, patience=20, budget=BUDGET):
    """A daemon may take `patience` seconds to show what it was told."""
    with suppress(TimeoutError):
        wait_for(lambda: not present_violations(cluster), "the goal", patience)
    complaints, most_out = cluster.monitor.take_findings()
    if most_out > budget:
        complaints.append(f"{most_out} working GPUs were out, over the budget of {budget}")
    return [*complaints, *present_violations(cluster)]


def is_changing(host):
    """Whether a transaction has the host's lock."""
    with suppress(FileNotFoundError), (host.state_dir / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def present_violations(cluster):
    if cluster.active_rm() is None:
        return ["no ResourceManager is active"]
    checks = (
        _daemons,
        _jobs,
        _fences,
        _drains,
        _rollout,
        _repair,
        _safe_mode,
        _configuration,
        _settings,
        _files,
        _leftovers,
    )
    return [text for check in checks for text in check(cluster)]


def _serving(cluster):
    return [host for host in cluster.nodemanagers if host.name not in cluster.goal.drained]


def _daemons(cluster):
    for host in [*cluster.resourcemanagers, *_serving(cluster)]:
        if host.pid is None:
            yield f"{host.name}: its daemon is stopped"


def _jobs(cluster):
    for job in (cluster.long_job, cluster.flow):
        if job.state() != "RUNNING":
            yield f"{job.id} is {job.state()}: {job.report().get('diagnostics')}\n{job.masters_last_lines()}"


def _fences(cluster):
    fenced = cluster.goal.fenced | cluster.standing_fences
    for host in cluster.nodemanagers:
        wanted = {host.gpus[index].uuid for index in fenced} if host.name == BUSY else set()
        records = {host.name: marks_of(host)} | {
            path: ledger.get("nodes", {}).get(host.address, {}).get("marks", {})
            for path, ledger in cluster.ledgers().items()
        }
        for place, marks in records.items():
            if set(marks.get("fences", ())) != wanted or marks.get("waiting"):
                yield f"{host.name}: {place} has the marks {marks}, not the fences {wanted}"
        node = host.at_rm()
        # The loan is part of safe mode.
        count = 0 if host.name in cluster.goal.shrunk else GPUS - len(wanted)
        if node and node.state == "RUNNING" and node.gpus != count and not cluster.goal.in_safe_mode:
            yield f"{host.name}: the ResourceManager counts {node.gpus} GPUs, not {count}"


def _drains(cluster):
    for host in cluster.nodemanagers:
        is_wanted, node = host.name in cluster.goal.drained, host.at_rm()
        if not (node and node.state.startswith("DECOMMISSION" if is_wanted else "RUNNING")):
            yield f"{host.name}: it is {node and node.state}"
        for rm in cluster.resourcemanagers:
            if (host.address in rm.exclude_file.read_text().split()) != is_wanted:
                yield f"{rm.name}: its exclude file is wrong about {host.name}"
        is_shrunk = host.name in cluster.goal.shrunk
        if (host.state_dir / "shrunk.json").exists() != is_shrunk:
            yield f"{host.name}: its shrunk.json is {'missing' if is_shrunk else 'left'}"
        for path, ledger in cluster.ledgers().items():
            if ("drain" in (entry := ledger.get("nodes", {}).get(host.address, {}))) != (is_wanted or is_shrunk):
                yield f"{host.name}: {path} has the drain {entry.get('drain')}"


def _rollout(cluster):
    if not cluster.goal.is_upgraded:
        return
    host, number = cluster.hosts[IDLE], cluster.rollouts
    if (state := (host.driver_version, host.driver_fault, host.reboots)) != (f"600.{number}", None, 1):
        yield f"{IDLE}: its driver, its fault and the number of its reboots are {state}"
    for path, ledger in cluster.ledgers().items():
        entry = ledger.get("nodes", {}).get(host.address, {})
        if "maintenance" in entry or entry.get("rollouts", {}).get(f"r{number}") != "done":
            yield f"{IDLE}: {path} does not have it as done, but as {entry.get('maintenance')}"


def _repair(cluster):
    busy, host, cure = cluster.hosts[BUSY], cluster.hosts.get(IDLE), cluster.goal.repaired_by
    if cluster.goal.has_ticket and not list(busy.state_dir.glob("cards/*/ticket.txt")):
        yield f"{BUSY}: there is no ticket"
    if cure is None:
        return
    counts, wanted = (host.gpus[0].resets, host.reboots), (cure == "reset", cure == "reboot")
    if host.gpus[0].values or (counts != wanted and not cluster.may_retry) or any(gpu.resets for gpu in host.gpus[1:]):
        yield f"{IDLE}: its GPU shows {host.gpus[0].values}, after {counts} resets and reboots"
    if not any("site 0" in path.read_text() for path in host.state_dir.glob("cards/*/*-test/state")):
        yield f"{IDLE}: its GPU has passed no test"
    if cure == "reset" and cluster.victim.containers()[0].is_alive():
        yield f"{IDLE}: the failed GPU's container lives"
    for path, ledger in cluster.ledgers().items():
        entry = ledger.get("nodes", {}).get(host.address, {})
        if "maintenance" in entry or entry.get("memory", {}).keys() & {"faults", "repairs"}:
            yield f"{IDLE}: {path} still has a repair: {entry}"


def _safe_mode(cluster):
    goal = cluster.goal
    scheduler = (cluster.get("scheduler") or {}).get("scheduler", {}).get("schedulerInfo", {})
    if (limit := scheduler.get("maxParallelApps")) != (0 if goal.in_safe_mode else APPLICATION_LIMIT):
        yield f"the root queue may run {limit} applications"
    for rm in cluster.resourcemanagers:
        if ('gpufleet="safe-mode"' in (rm.conf_dir / "capacity-scheduler.xml").read_text()) != goal.in_safe_mode:
            yield f"{rm.name}: its scheduler's file is wrong about the hold"
        if bool(episode := _record(rm, "safe-mode-state.json").get("episode")) != goal.in_safe_mode:
            yield f"{rm.name}: its episode is {episode}"
        units = list((rm.root / "etc/systemd/system").glob("gpufleet-safe-mode.service"))
        if {bool(units), bool(_record(rm, "safe-mode.json").get("armed"))} != {goal.armed}:
            yield f"{rm.name}: it is not wholly {'armed' if goal.armed else 'disarmed'}"


def _record(host, name):
    with suppress(FileNotFoundError, ValueError):
        return json.loads((host.state_dir / name).read_text())
    return {}


def _configuration(cluster):
    for host in cluster.hosts.values():
        if (MARKER in (host.conf_dir / "yarn-site.xml").read_text()) != (host.name in cluster.goal.marked):
            yield f"{host.name}: its yarn-site.xml is wrong about {MARKER}"
        if _record(host, "node.json").get("pending_restart"):
            yield f"{host.name}: a restart is pending"
    if (installed := cluster.goal.installed) is not None:
        for path in (
            "var/lib/gpufleet/bin/boot",
            "var/lib/gpufleet/bin/health",
            "etc/systemd/system/gpufleet-boot.service",
        ):
            if (cluster.hosts[IDLE].root / path).exists() != installed:
                yield f"{IDLE}: {path} is {'missing' if installed else 'left'}"


def _settings(cluster):
    for host in [] if cluster.goal.in_safe_mode else _serving(cluster):
        wanted = (128, 1) if host.name in cluster.goal.shrunk else OVERRIDE
        if (node := host.at_rm()) and node.state == "RUNNING" and (size := total(cluster, host)[:2]) != wanted:
            yield f"{host.name}: its size is {size}, not {wanted}"
    for rm in cluster.resourcemanagers:
        text = rm.exclude_file.read_text()
        if not text.startswith(EXCLUSIONS) or (text != EXCLUSIONS and not cluster.goal.drained):
            yield f"{rm.name}: the operator's exclusions became {text!r}"
    for path in (path for host in cluster.hosts.values() for path in commented_files(host)):
        if COMMENT not in path.read_text():
            yield f"{path} has lost the operator's comment"


def _files(cluster):
    for host in cluster.hosts.values():
        for path in [*host.conf_dir.glob("*.xml"), *host.state_dir.glob("*.json")]:
            try:
                (json.loads if path.suffix == ".json" else ET.fromstring)(path.read_bytes())
            except FileNotFoundError:
                continue
            except (ValueError, ET.ParseError):
                yield f"{path} does not parse"


def _leftovers(cluster):
    for host in cluster.hosts.values():
        if is_changing(host):
            yield f"{host.name}: its lock is held"
        for disk in cluster.disks(host.name):
            paths = (path for pattern in _LEFTOVERS for path in disk.rglob(pattern))
            yield from (f"{path} is left" for path in paths if not _is_ended_lease(path))
    if claims := cluster.claims() - cluster.dead_runs:
        yield f"the claims of {sorted(claims)} are left"


def _is_ended_lease(path):
    """It binds nobody, and a heal that has nothing to write does not come by to remove it."""
    with suppress(FileNotFoundError):
        return path.name == "ledger.lease" and path.read_text().endswith(" 0\n")
    return True
