"""The cluster that suffers the faults: in use, with a fence and settings of its operator's that must outlast them."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from plugins.plugin_utils._records.ledger import BACKUP
from tests.lab.controller import Controller
from tests.lab.operating import GPU, play, total
from tests.lab.requirements import require_root
from tests.lab.yarn import Cluster, Node, wait_for

from .monitor import Monitor

BUSY, IDLE = "gpu-01", "gpu-02"
GPUS = 4
# On the busy node, by index, which is also the minor. The long job has GPU 0.
GPU_TO_FENCE, GPU_TO_BREAK, ALWAYS_FENCED = 1, 2, 3
# A whole node beside the standing fence, and no more.
BUDGET = GPUS + 1

OVERRIDE = (6000, 12)
EXCLUSIONS = "# ticket 7\nretired-host\n"
COMMENT = "<!-- the operator's note -->"
APPLICATION_LIMIT = 7

_LIMIT_KEY = "yarn.scheduler.capacity.root.max-parallel-apps"
_SMALL_DISKS = ("etc", "var/lib/gpufleet")


@dataclass(frozen=True)
class Goal:
    """What the playbooks were last asked for."""

    # Beside the standing fence.
    fenced: frozenset = frozenset()
    drained: frozenset = frozenset()
    # The hosts that are being emptied by shrinking.
    shrunk: frozenset = frozenset()
    # Whether the idle node has been through the latest rollout.
    is_upgraded: bool = False
    # What the idle node's first GPU has had before its test: a "reset", a "reboot" or "nothing".
    repaired_by: str | None = None
    has_ticket: bool = False
    in_safe_mode: bool = False
    armed: bool = False
    # The hosts whose daemon runs with the setting of the configure stories.
    marked: frozenset = frozenset()
    # For a story about that: whether the idle node has our scripts.
    installed: bool | None = None


class BusyCluster(Cluster):
    """Each host has Hadoop's files and our records on small disks of their own, which can be filled."""

    def __init__(self, *, workers, resourcemanagers):
        require_root("for real cgroups, systemd and mounts")
        super().__init__(
            [Node(gpus=GPUS)] * workers, resourcemanagers=resourcemanagers, rm_recovery=True, systemd=True, start=False
        )
        self._names = [*(f"rm{n + 1}" for n in range(resourcemanagers)), *(BUSY, IDLE)[:workers]]
        self._mounts = ExitStack()
        self.goal = Goal()
        # The runs that were cut short, whose claims count until they expire.
        self.dead_runs = set()
        # Those of them whose claims had expired when the present act began.
        self.expired_runs = set()
        self.standing_fences = set()
        self.rollouts = 0
        # Whether a repair may begin anew, as its operator would let it after a fault has spoilt an attempt.
        self.may_retry = False
        # The workers whose NodeManager the lab has killed, which erases an override.
        self.crashed = set()

    def disks(self, name):
        return [self.directory / name / place for place in _SMALL_DISKS]

    def override(self, host):
        memory, vcores = OVERRIDE
        amounts = f"memory-mb={memory}Mi,vcores={vcores},{GPU}={host.at_rm().gpus}"
        self.active_rm().rmadmin("-updateNodeResource", host.at_rm().id, amounts)
        wait_for(lambda: total(self, host)[:2] == OVERRIDE, "the override")

    def ledgers(self):
        """Each copy that can be read, by its path."""
        found = {}
        for path in (rm.state_dir / "ledger.json" for rm in self.resourcemanagers):
            try:
                found[path] = json.loads(path.read_text())
            except (FileNotFoundError, ValueError):
                continue
        return found

    def claims(self):
        """The ids of the runs that have one."""
        entries = [entry for ledger in self.ledgers().values() for entry in ledger.get("nodes", {}).values()]
        return {run for entry in entries for run in entry.get("claims", ())}

    def age_leases(self):
        """As if their 90 s had passed."""
        for path in (rm.state_dir / "ledger.lease" for rm in self.resourcemanagers):
            if path.exists() and (words := path.read_text().split()):
                path.write_text(f"{words[0]} {words[1]} 0\n")

    def age_claims(self):
        """As if their half hour had passed. The next run that goes by the ledger must then clear them."""
        self._backdate("expires", lambda entry: entry.get("claims", {}).values())

    def age_heals_failures(self):
        """As if the 15 minutes had passed for which heal leaves a node alone after a failed attempt."""
        self._backdate("since", lambda entry: filter(None, [entry.get("memory", {}).get("failures")]))

    def _backdate(self, name, items_of):
        for path, ledger in self.ledgers().items():
            items = [item for entry in ledger.get("nodes", {}).values() for item in items_of(entry)]
            for item in items:
                item[name] = 1
            # The time passes for the backup too, which is read if the ledger is lost.
            for copy in (path, path.with_name(BACKUP)) if items else ():
                if copy.exists():
                    copy.write_text(json.dumps(ledger))

    def _create_hosts(self, addresses):
        # Before any systemd, which sees no later mount.
        for disk in (disk for name in self._names for disk in self.disks(name)):
            disk.mkdir(parents=True)
            subprocess.run(["mount", "--no-mtab", "-t", "tmpfs", "-o", "size=4m,mode=755", "tmpfs", disk], check=True)
            self._mounts.callback(subprocess.run, ["umount", "--no-mtab", "--lazy", disk], check=True)
        super()._create_hosts(addresses)

    def _end(self):
        with self._mounts:
            super()._end()


@contextmanager
def busy_cluster(*, workers=1, resourcemanagers=1, fenced=True):
    """The busy node has one task that lasts, and a flow of short ones on every other GPU. The second is idle."""
    with BusyCluster(workers=workers, resourcemanagers=resourcemanagers) as cluster, ThreadPoolExecutor() as pool:
        cluster.controller, busy = Controller(cluster.directory), cluster.hosts[BUSY]
        _write_operators_settings(cluster)
        cluster.start()
        long_job = pool.submit(cluster.submit, gpus=1, on=busy)
        list(pool.map(cluster.override, cluster.nodemanagers))
        installing = [pool.submit(play, cluster, "configure", "--limit", IDLE)] if workers > 1 else []
        cluster.long_job = long_job.result().wait_running()
        if fenced:
            play(cluster, "fence", target=BUSY, gpus=ALWAYS_FENCED, reason="for good")
            cluster.standing_fences = {ALWAYS_FENCED}
        cluster.flow = cluster.submit(gpus=1, containers=10_000, seconds=4, on=busy).wait_running(1)
        for each in installing:
            each.result()
        with Monitor(cluster, excused_gpu=busy.gpus[GPU_TO_BREAK].uuid) as cluster.monitor:
            yield cluster


def _write_operators_settings(cluster):
    for rm in cluster.resourcemanagers:
        rm.exclude_file.write_text(EXCLUSIONS)
        rm.set_properties({_LIMIT_KEY: APPLICATION_LIMIT}, "capacity-scheduler.xml")
    for host in cluster.hosts.values():
        for path in commented_files(host):
            path.write_text(path.read_text().replace("<configuration>", f"<configuration>\n  {COMMENT}"))


def commented_files(host):
    names = ["yarn-site.xml", *(["capacity-scheduler.xml"] if host.role == "resourcemanager" else [])]
    return [host.conf_dir / name for name in names]
