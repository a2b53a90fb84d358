"""What must hold after every fault. It asks the daemons and reads the files, and takes no playbook's word."""

import fcntl
import json
import xml.etree.ElementTree as ET
from contextlib import suppress

from tests.lab.operating import total
from tests.lab.yarn import wait_for

from .stage import APPLICATION_LIMIT, BUDGET, BUSY, COMMENT, EXCLUSIONS, GPUS, IDLE, OVERRIDE, commented_files
from .stories import MARKER
from .witness import marks_of

_LEFTOVERS = ("ledger.lease", "restarting-*.json", "*.new", "*.gpufleet-new")


def violations(stage, patience=20, budget=BUDGET):
    """A daemon may take `patience` seconds to show what it was told."""
    with suppress(TimeoutError):
        wait_for(lambda: not present_violations(stage), "the goal", patience)
    complaints, most_out = stage.witness.testify()
    if most_out > budget:
        complaints.append(f"{most_out} working GPUs were out, over the budget of {budget}")
    return [*complaints, *present_violations(stage)]


def is_changing(host):
    """Whether a transaction has the host's lock."""
    with suppress(FileNotFoundError), (host.state_dir / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def present_violations(stage):
    if stage.active_rm() is None:
        return ["no ResourceManager is active"]
    checks = (_daemons, _jobs, _fences, _drains, _safe_mode, _configuration, _settings, _files, _leftovers)
    return [text for check in checks for text in check(stage)]


def _serving(stage):
    return [host for host in stage.nodemanagers if host.name not in stage.goal.drained]


def _daemons(stage):
    for host in [*stage.resourcemanagers, *_serving(stage)]:
        if host.pid is None:
            yield f"{host.name}: its daemon is stopped"


def _jobs(stage):
    for job in (stage.long_job, stage.flow):
        if job.state() != "RUNNING":
            yield f"{job.id} is {job.state()}: {job.report().get('diagnostics')}"


def _fences(stage):
    fenced = stage.goal.fenced | stage.standing_fences
    for host in stage.nodemanagers:
        wanted = {host.gpus[index].uuid for index in fenced} if host.name == BUSY else set()
        records = {host.name: marks_of(host)} | {
            path: ledger.get("nodes", {}).get(host.address, {}).get("marks", {})
            for path, ledger in stage.ledgers().items()
        }
        for place, marks in records.items():
            if set(marks.get("fences", ())) != wanted or marks.get("waiting"):
                yield f"{host.name}: {place} has the marks {marks}, not the fences {wanted}"
        node = host.at_rm()
        # The loan is part of safe mode.
        if node and node.state == "RUNNING" and node.gpus != GPUS - len(wanted) and not stage.goal.in_safe_mode:
            yield f"{host.name}: the ResourceManager counts {node.gpus} GPUs, not {GPUS - len(wanted)}"


def _drains(stage):
    for host in stage.nodemanagers:
        is_wanted, node = host.name in stage.goal.drained, host.at_rm()
        if not (node and node.state.startswith("DECOMMISSION" if is_wanted else "RUNNING")):
            yield f"{host.name}: it is {node and node.state}"
        for rm in stage.resourcemanagers:
            if (host.address in rm.exclude_file.read_text().split()) != is_wanted:
                yield f"{rm.name}: its exclude file is wrong about {host.name}"
        for path, ledger in stage.ledgers().items():
            if ("drain" in (entry := ledger.get("nodes", {}).get(host.address, {}))) != is_wanted:
                yield f"{host.name}: {path} has the drain {entry.get('drain')}"


def _safe_mode(stage):
    goal = stage.goal
    scheduler = (stage.get("scheduler") or {}).get("scheduler", {}).get("schedulerInfo", {})
    if (limit := scheduler.get("maxParallelApps")) != (0 if goal.in_safe_mode else APPLICATION_LIMIT):
        yield f"the root queue may run {limit} applications"
    for rm in stage.resourcemanagers:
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


def _configuration(stage):
    for host in stage.hosts.values():
        if (MARKER in (host.conf_dir / "yarn-site.xml").read_text()) != (host.name in stage.goal.marked):
            yield f"{host.name}: its yarn-site.xml is wrong about {MARKER}"
        if _record(host, "node.json").get("pending_restart"):
            yield f"{host.name}: a restart is pending"
    if (installed := stage.goal.installed) is not None:
        for path in (
            "var/lib/gpufleet/bin/boot",
            "var/lib/gpufleet/bin/health",
            "etc/systemd/system/gpufleet-boot.service",
        ):
            if (stage.hosts[IDLE].root / path).exists() != installed:
                yield f"{IDLE}: {path} is {'missing' if installed else 'left'}"


def _settings(stage):
    for host in [] if stage.goal.in_safe_mode else _serving(stage):
        if (node := host.at_rm()) and node.state == "RUNNING" and (size := total(stage, host)[:2]) != OVERRIDE:
            yield f"{host.name}: its size is {size}, not the operator's {OVERRIDE}"
    for rm in stage.resourcemanagers:
        text = rm.exclude_file.read_text()
        if not text.startswith(EXCLUSIONS) or (text != EXCLUSIONS and not stage.goal.drained):
            yield f"{rm.name}: the operator's exclusions became {text!r}"
    for path in (path for host in stage.hosts.values() for path in commented_files(host)):
        if COMMENT not in path.read_text():
            yield f"{path} has lost the operator's comment"


def _files(stage):
    for host in stage.hosts.values():
        for path in [*host.conf_dir.glob("*.xml"), *host.state_dir.glob("*.json")]:
            try:
                (json.loads if path.suffix == ".json" else ET.fromstring)(path.read_bytes())
            except FileNotFoundError:
                continue
            except (ValueError, ET.ParseError):
                yield f"{path} does not parse"


def _leftovers(stage):
    for host in stage.hosts.values():
        if is_changing(host):
            yield f"{host.name}: its lock is held"
        for disk in stage.disks(host.name):
            paths = (path for pattern in _LEFTOVERS for path in disk.rglob(pattern))
            yield from (f"{path} is left" for path in paths if not _is_ended_lease(path))
    if claims := stage.claims() - stage.dead_runs:
        yield f"the claims of {sorted(claims)} are left"


def _is_ended_lease(path):
    """It binds nobody, and a heal that has nothing to write does not come by to remove it."""
    with suppress(FileNotFoundError):
        return path.name == "ledger.lease" and path.read_text().endswith(" 0\n")
    return True
