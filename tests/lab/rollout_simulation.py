"""Made-up nodes for the real planner of `maintain`. Each step asserts what must hold when it is taken."""

from dataclasses import dataclass, field, replace

from plugins.module_utils._cluster.node_state import YarnState
from plugins.module_utils._cluster.replies import GPU, ClusterNode
from plugins.plugin_utils._emptying.occupancy import Occupancy, Occupant
from plugins.plugin_utils._gate.gate import Gate
from plugins.plugin_utils._ledger.budget import Share
from plugins.plugin_utils._ledger.changes import NodeIdentity, NodeReport
from plugins.plugin_utils._ledger.cluster_state import ClusterState, ExcludeFile, ResourceManagerView
from plugins.plugin_utils._ledger.draft import LedgerDraft, Run
from plugins.plugin_utils._maintain.plan import Patience, RunMemory, Sighting
from plugins.plugin_utils._maintain.planner import plan_pass
from plugins.plugin_utils._maintain.rollout import Rollout
from plugins.plugin_utils._maintain.snapshot import Policy, Snapshot
from plugins.plugin_utils._maintain.steps import EMPTY, REBOOT, RETURN, TASKS, StepOutcome
from plugins.plugin_utils._maintain.windows import Windows
from plugins.plugin_utils._reboot.hdfs import HdfsState
from plugins.plugin_utils._reboot.reboot import RebootFacts
from plugins.plugin_utils._records.documents import NEWEST_FORMAT, read_as
from plugins.plugin_utils._records.ledger import Ledger

WHOLE, SMALLEST = 8192, 1024
# A run that has died holds its nodes for at most this long.
LONGEST_HOLD = 4 * 3600 + 1


@dataclass
class Machine:
    name: str
    gpus: int = 4
    # For how many more passes its work lasts once it gets no more, and its reboot.
    work: int = 0
    booting: int = 0
    memory: int = WHOLE
    is_running: bool = True
    is_shrunk: bool = False
    is_reachable: bool = True
    has_datanode: bool = False
    # What the tasks do to its driver: "mismatch" until a reboot, or "broken" for good.
    effect: str = "mismatch"
    fault: str | None = None
    # The state in which it registers after its return.
    returns_as: YarnState = YarnState.RUNNING
    state: YarnState = YarnState.RUNNING
    boot: int = 0
    order: str = ""
    steps: list = field(default_factory=list)

    @property
    def offered(self):
        return self.gpus if self.state is YarnState.RUNNING and self.memory == WHOLE and self.is_running else 0

    def at_rm(self):
        total = {"memory-mb": self.memory, "vcores": 8, GPU: self.gpus if self.memory == WHOLE else 0}
        return ClusterNode(self.name, self.state, total, {GPU: min(self.work, 1)}, containers=self.work)

    def sighting(self, sequence):
        if self.booting or not self.is_reachable:
            return Sighting(None, "it cannot be reached", sequence)
        uuids, identity = (
            tuple(f"{self.name}-{n}" for n in range(self.gpus)),
            NodeIdentity(self.name, str(self.boot), None),
        )
        occupants = (Occupant("application_1_1", "alice", self.work),) if self.work else ()
        snapshot = Snapshot(
            NodeReport((self.name,), uuids, identity=identity, is_shrunk=self.is_shrunk),
            str(self.boot),
            Occupancy(self.is_running, bool(self.work), occupants),
            Gate(host={"driver": self.fault} if self.fault else {}),
            RebootFacts(("DataNode",) if self.has_datanode else (), order=self.order),
            Policy(allows_reboot=True, driver_seconds=1),
            hdfs=HdfsState(is_heard=True),
        )
        return Sighting(snapshot, None, sequence)


class Site:
    def __init__(self, machines, budget, **rollout):
        self.machines = {machine.name: machine for machine in machines}
        self.rollout = Rollout(
            "r", tuple(self.machines), Share.parse("", budget), Windows.parse(None, "UTC"), "tasks", **rollout
        )
        self.ledger, self.now, self.excluded, self.runs = Ledger(), 1_800_000_000, "", 0
        # The most GPUs that were out at once, and the nodes in the order of their first tasks.
        self.most_out, self.order = 0, []

    def draft(self, run_id):
        nodes = tuple(machine.at_rm() for machine in self.machines.values())
        view = ResourceManagerView("", True, self.now, self.ledger, ExcludeFile("/exclude", self.excluded), nodes)
        return LedgerDraft(ClusterState({"rm": view}), Run(run_id, "test", self.ledger.sequence, self.now, 1800))

    def run(self, dies=lambda: False, most_passes=400, **changes):
        """One run, as its rounds would go. It gives its last draft and plan, or None if it has died."""
        self.runs, rollout, memory, outcomes = self.runs + 1, replace(self.rollout, **changes), RunMemory(), {}
        for _ in range(most_passes):
            if dies():
                return None
            self._let_time_pass()
            draft = self.draft(str(self.runs))
            sightings = {name: machine.sighting(self.ledger.sequence) for name, machine in self.machines.items()}
            plan = plan_pass(draft, rollout, memory, sightings, outcomes)
            assert not plan.unseen
            memory, outcomes = plan.memory, {}
            if not self._write(draft, dies):
                return None
            for name, step in plan.steps.items():
                if dies():
                    return None
                outcomes[name] = self._take(self.machines[name], step)
            if not plan.steps and plan.patience < Patience.AS_ASKED:
                return draft, plan
        raise AssertionError(f"the run does not end: {plan.waits} {plan.steps}")

    def outlast_dead_runs(self):
        self.now += LONGEST_HOLD
        for machine in self.machines.values():
            machine.booting = min(machine.booting, 1)

    def _let_time_pass(self):
        self.now += 10
        for machine in self.machines.values():
            machine.work -= machine.work > 0 and machine.memory < WHOLE
            if machine.booting == 1:
                machine.boot, machine.fault = machine.boot + 1, None if machine.fault == "mismatch" else machine.fault
            machine.booting -= machine.booting > 0

    def _write(self, draft, dies):
        (write,) = draft.writes().values()
        if write.ledger:
            stored = read_as(Ledger, "", write.ledger.encode(), NEWEST_FORMAT)
            assert stored == write.ledger
            # As from another controller, where only the time tells that a run is dead.
            self.ledger = replace(stored, nodes={host: _elsewhere(entry) for host, entry in stored.nodes.items()})
        if write.content is not None and dies():
            return False
        self.excluded = self.excluded if write.content is None else write.content
        for name, is_out in write.expect_out.items():
            machine = self.machines[name]
            assert not (is_out and machine.work), f"{name} is excluded with work, which a failover would kill"
            machine.state = YarnState.DECOMMISSIONED if is_out else machine.state
        return True

    def _take(self, machine, step):
        if machine.booting or not machine.is_reachable:
            return StepOutcome(step.kind, "it cannot be reached", is_unreachable=True)
        machine.steps.append(step.kind)
        is_excluded = machine.name in self.excluded.split()
        if step.kind == EMPTY and machine.state.is_admitted:
            order = step.change.emptying
            machine.work = 0 if order.is_overdue else machine.work
            machine.is_shrunk, machine.memory = True, order.smallest["memory-mb"] if machine.work else 1
        elif step.kind == EMPTY:
            assert step.change.emptying.is_excluded
            machine.is_running = False
        elif step.kind in (TASKS, REBOOT):
            assert (machine.work, machine.is_running, is_excluded) == (0, False, True), f"{machine.name} is not out"
        if step.kind == TASKS:
            self.order += [machine.name] if machine.name not in self.order else []
            others = [self.machines[name] for name in self.order if name != machine.name]
            is_proven = any(each.offered for each in others) or any(
                "r" in each.rollouts for each in self.ledger.nodes.values()
            )
            assert is_proven or not others, f"{machine.name} gets the tasks beside the canary"
            machine.fault = machine.effect
        elif step.kind == REBOOT:
            down = [each.name for each in self.machines.values() if each.booting and each.has_datanode]
            assert not (down and machine.has_datanode), f"{machine.name} goes down beside {down}"
            machine.order, machine.booting = step.token, 3
        elif step.kind == RETURN:
            assert (machine.fault, is_excluded) == (None, False), f"{machine.name} returns with {machine.fault}"
            machine.memory, machine.is_running, machine.is_shrunk, machine.state = (
                WHOLE,
                True,
                False,
                machine.returns_as,
            )
        self.most_out = max(self.most_out, sum(each.gpus - each.offered for each in self.machines.values()))
        return StepOutcome(step.kind, changed=True)


def _elsewhere(entry):
    progress = entry.maintenance
    if progress and progress.holder:
        return replace(entry, maintenance=replace(progress, holder=replace(progress.holder, started="")))
    return entry
