"""What goes wrong around a run. Each fault has `strike`, and `mend` for what its operator would do afterwards."""

import errno
import json
from contextlib import suppress
from dataclasses import replace

from tests.lab.clock import stepped_date
from tests.lab.operating import finish
from tests.lab.yarn import wait_for

from .cluster import ALWAYS_FENCED, BUSY, IDLE
from .recovery import await_transactions, run_again
from .stories import STORIES

_PAGE = 4096


class Fault:
    def __init__(self, cluster, act, random):
        self.cluster, self.act = cluster, act
        self.choose(random)

    @staticmethod
    def suits(act):
        return True

    def choose(self, random):
        """Draws its particulars, and tells them in `name`."""

    def mend(self, output):
        """`output` is that of the run which it struck."""

    def _some_host(self, random):
        """One that the act writes to."""
        managers, worker = self.cluster.resourcemanagers, self.cluster.hosts[self.act.node]
        if self.act.playbook == "safe_mode" or "rm_properties" in self.act.variables:
            return random.choice(managers)
        return worker if not self.act.uses_ledger or random.random() < 0.6 else random.choice(managers)


class ResourceManagerFault(Fault):
    @staticmethod
    def suits(act):
        # Hadoop itself would end the drain at once, and kill the node's work.
        return act not in STORIES["drain-busy"]

    def mend(self, output):
        await_transactions(self.cluster)
        for rm in self.cluster.resourcemanagers:
            (rm.wait_ready if rm.pid else rm.start)()
        if self.cluster.active_rm() is None:
            self.cluster.resourcemanagers[0].to_active()
        running = [host for host in self.cluster.nodemanagers if host.pid]
        wait_for(lambda: all(host.pid is None or host.at_rm() for host in running), "the nodes to register again")


class ResourceManagerRestart(ResourceManagerFault):
    name = "the ResourceManager crashes and restarts"

    def strike(self):
        rm = self.cluster.active_rm() or self.cluster.resourcemanagers[0]
        rm.kill().start(wait=False)
        # The run may be restarting it too.
        wait_for(rm.is_ready, rm.name)
        rm.rmadmin("-transitionToActive", rm.name, check=False)


class Failover(ResourceManagerFault):
    name = "a failover"

    def strike(self):
        old = self.cluster.active_rm() or self.cluster.resourcemanagers[0]
        new = next(rm for rm in self.cluster.resourcemanagers if rm is not old)
        old.rmadmin("-transitionToStandby", old.name, check=False)
        new.rmadmin("-transitionToActive", new.name, check=False)


class WorkerCrash(Fault):
    def choose(self, random):
        self.host = self.cluster.hosts[self.act.node]
        self.name = f"the NodeManager of {self.host.name} is killed"
        self.has_hit = False

    def strike(self):
        self.has_hit = self.host.pid is not None
        self.host.kill()

    def mend(self, output):
        await_transactions(self.cluster)
        if self.has_hit:
            self.cluster.crashed.add(self.host)
            is_excluded = self.host.address in self.cluster.active_rm().exclude_file.read_text().split()
            if self.host.pid is None and not (is_excluded and self.host.name == IDLE):
                self.host.start()


class FullDisk(Fault):
    def choose(self, random):
        host = self._some_host(random)
        self.disks = random.sample(self.cluster.disks(host.name), random.choice([1, 2]))
        # A little room moves the failure to a later write.
        self.room = random.choice([0, 0, 1, 2, 12]) * _PAGE
        places = " and ".join(str(disk.relative_to(host.root)) for disk in self.disks)
        self.name = f"{host.name} has {self.room} bytes left in {places}"

    def strike(self):
        for disk in self.disks:
            assert disk.is_mount()
            with (disk / "ballast").open("wb", buffering=0) as ballast:
                try:
                    while True:
                        ballast.write(bytes(16 * _PAGE))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                ballast.truncate(max(ballast.tell() - self.room, 0))

    def mend(self, output):
        await_transactions(self.cluster)
        for disk in self.disks:
            (disk / "ballast").unlink()


class ClockStep(Fault):
    def choose(self, random):
        self.host, self.seconds = self._some_host(random), random.choice([-86400, -3600, 3600, 86400])
        self.name = f"the clock of {self.host.name} steps by {self.seconds} s"

    def strike(self):
        # Only for our scripts, which run as root: the lab's tasks time themselves with `date`.
        self.host.write(self.host.bin / "date", stepped_date(self.seconds, only_for_root=True), 0o755)

    def mend(self, output):
        await_transactions(self.cluster)
        (self.host.bin / "date").unlink()


class TruncatedRecord(Fault):
    @staticmethod
    def suits(act):
        return act.name != "install"

    def choose(self, random):
        host = self._some_host(random)
        names = ["node.json"] if host.role == "nodemanager" else ["ledger.json"]
        if self.act.name in ("safe mode leave", "safe mode disarm"):
            names = ["safe-mode.json", "fleet.json", *(["safe-mode-state.json"] * (self.act.name == "safe mode leave"))]
        self.path, self.share = host.state_dir / random.choice(names), random.choice([0, 0.5, 0.9])
        self.name = f"{self.path.name} on {host.name} is cut to {self.share:.0%}"
        self.whole = self.rest = None

    def strike(self):
        # An uninstall may have removed it.
        with suppress(FileNotFoundError), self.path.open("r+b") as file:
            self.whole = file.read()
            self.rest = self.whole[: file.truncate(int(len(self.whole) * self.share))]

    def mend(self, output):
        await_transactions(self.cluster)
        if not self.path.exists() or self.path.read_bytes() != self.rest:
            return
        if "damaged" not in output:
            output = json.dumps(self.cluster.controller.audit(self.cluster.inventory)[1])
        assert "damaged" in output, output
        assert str(self.path) in output, output
        busy = self.cluster.hosts[BUSY]
        for path, ledger in self.cluster.ledgers().items():
            fences = ledger["nodes"][busy.address].get("marks", {}).get("fences", {})
            assert not self.cluster.standing_fences or busy.gpus[ALWAYS_FENCED].uuid in fences, f"{path} lost a fence"
        if self.path.name == "ledger.json" and self.cluster.ledgers():
            self.path.unlink()
        else:
            self.path.write_bytes(self.whole)


class Rival(Fault):
    """The same playbook, heal, or a drain for which the budget has no room beside the act."""

    def choose(self, random):
        takes_out = self.act in (STORIES["fence"][0], STORIES["drain-busy"][0])
        self.drain, self.restore = STORIES["drain-idle"]
        heal = replace(STORIES["heal"][1], name="heal")
        self.other = self.drain if takes_out else random.choice([self.act, self.act, heal])
        self.name = f"{self.other.name} runs beside it"

    def strike(self):
        self.process = self.other.start(self.cluster)

    def mend(self, output):
        output = finish(self.process)
        assert self.process.returncode in (0, 2), output
        if self.other is self.drain and self.other is not self.act and "over the budget" not in output:
            run_again(self.cluster, self.restore)


# In the order in which they can be mended.
FAULTS = [FullDisk, ClockStep, ResourceManagerRestart, Failover, TruncatedRecord, WorkerCrash, Rival]
