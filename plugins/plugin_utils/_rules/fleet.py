"""Rules that need the whole fleet. They read the report's entries, which are all that the hosts' tasks hand on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...module_utils._cluster.replies import LIVE_STATES
from ...module_utils._shell import excerpt
from .._hadoop import keys
from .._hadoop.files import Place
from .._hadoop.problem import quoted
from .._host.ledger import Entry as LedgerEntry
from .._host.ledger import Ledger
from .rule import ANY_FATAL, CLUSTER, ERROR, INFO, WARNING, Found, RuleSet

Entry = dict[str, Any]
_TIED = object()


@dataclass(frozen=True)
class Fleet:
    hosts: Mapping[str, Entry]
    resourcemanagers: Mapping[str, Entry]
    # What `cluster_info` gives; None if no ResourceManager was asked, or none could answer.
    view: Entry | None
    unavailable: str | None = None
    # Whether the run covers only a part of the inventory's workers.
    partial: bool = False
    # Whether `unavailable` is a refusal, which shows that a ResourceManager is there.
    locked: bool = False
    # Each host's `ansible_host`.
    addresses: Mapping[str, str] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)

    @cached_property
    def ledger_entries(self) -> dict[str, LedgerEntry]:
        by_name = {entry.name: entry for entry in self.ledger.nodes.values()}
        by_host = {name: self.ledger.nodes.get(record["host"]) for name, record in self.registrations.items()}
        return {name: entry for name in self.hosts if (entry := by_host.get(name) or by_name.get(name))}

    @cached_property
    def registrations(self) -> dict[str, Entry]:
        """The ResourceManager's record of each host that it knows."""
        # A NodeManager that changed its port is listed twice, and the live record is the one that counts.
        nodes = sorted(self.view["nodes"] if self.view else [], key=lambda node: node["state"] in LIVE_STATES)
        by_id, by_name = {node["id"]: node for node in nodes}, {node["host"].lower(): node for node in nodes}
        by_short_name = {name.partition(".")[0]: node for name, node in by_name.items() if not name[:1].isdigit()}
        shorts = Counter(name.partition(".")[0] for name in by_name)
        found = {}
        for name, host in self.hosts.items():
            names = [each.lower() for each in (*host["nodemanager"]["names"], name, self.addresses.get(name, name))]
            matches = [
                by_id.get(host["nodemanager"]["node_id"]),
                *(by_name.get(each) for each in names),
                *(by_short_name.get(each) for each in names if shorts[each] == 1),
            ]
            if match := next(filter(None, matches), None):
                found[name] = match
        return found

    @cached_property
    def rm_knows_gpus(self) -> bool | None:
        if totals := [node["total"] for node in (self.view["nodes"] if self.view else ()) if node["total"]]:
            return any(keys.GPU in total for total in totals)
        declared = [manager["declares_gpus"] for manager in self.resourcemanagers.values()]
        return None if not declared or None in declared else all(declared)

    @cached_property
    def largest_node(self) -> int:
        return max((gpus_configured(host) or 0 for host in self.hosts.values()), default=0)

    @cached_property
    def usual(self) -> dict[tuple[str, str], Any]:
        """For each GPU model and each thing that can drift, what more of those hosts have than anything else."""
        counts: dict[tuple[str, str], Counter[Any]] = {}
        for host in self.hosts.values():
            for name, value in _comparable(host).items():
                counts.setdefault((_model(host), name), Counter())[value] += 1
        ranked = {key: [*count.most_common(2), (None, 0)] for key, count in counts.items()}
        return {key: first[0] if first[1] > second[1] else _TIED for key, (first, second, *_) in ranked.items()}


@dataclass(frozen=True)
class Member:
    fleet: Fleet
    name: str

    @property
    def host(self) -> Entry:
        return self.fleet.hosts[self.name]

    @property
    def record(self) -> Entry | None:
        return self.fleet.registrations.get(self.name)

    @property
    def ledger_entry(self) -> LedgerEntry:
        return self.fleet.ledger_entries.get(self.name) or LedgerEntry()

    @property
    def has_pending_fence(self) -> bool:
        return any(item["pending"] for item in self.host["out_of_service"] or ())


HOST_RULES: RuleSet[Member] = RuleSet()
CLUSTER_RULES: RuleSet[Fleet] = RuleSet()


def gpus_configured(host: Entry) -> int | None:
    manager = host["nodemanager"]
    # A running NodeManager does not lose its GPUs because its next start would fail.
    predicted = manager["gpus_offered"] if manager["will_start"] or not manager["running"] else None
    count: int | None = predicted if manager["gpus_in_force"] is None else manager["gpus_in_force"]
    return count


def _has_known_names(host: Entry) -> bool:
    return bool(host["nodemanager"]["node_id"] or host["nodemanager"]["settings"])


def _model(host: Entry) -> str:
    return next((gpu["model"] for gpu in host["gpus"] if gpu["model"]), "")


def _comparable(host: Entry) -> dict[str, Any]:
    versions = {"the driver": host["driver_version"], "Hadoop": host["nodemanager"]["hadoop_version"]}
    known = {name: value for name, value in versions.items() if value}
    return known | (host["nodemanager"]["settings"] or {}) if _model(host) else {}


def _drift(member: Member, wanted: Callable[[str], bool]) -> list[str]:
    differences = []
    for name, value in _comparable(member.host).items():
        usual = member.fleet.usual[_model(member.host), name]
        if wanted(name) and value != usual:
            others = "differs on as many" if usual is _TIED else f"{_shown(usual)} on most"
            differences.append(f"{name} is {_shown(value)}, but {others} nodes with this GPU model")
    return differences


def _shown(value: str | None) -> str:
    return quoted(value) if value else "unset"


@HOST_RULES.add(
    "node-not-registered",
    ERROR,
    CLUSTER,
    consequence="None of the node's resources can be scheduled.",
    fix="Start the NodeManager, and read the first ERROR in its log.",
    explained_by=("host-unreachable", ANY_FATAL, "executor-cfg-syntax", "executor-permissions"),
)
def _not_registered(member: Member) -> Iterator[Found]:
    """A worker of the inventory is not known to the ResourceManager, is lost, or has no running NodeManager."""
    manager, record = member.host["nodemanager"], member.record
    if (
        member.fleet.view is None
        or member.ledger_entry.drain
        or (record and record["state"] in ("DECOMMISSIONING", "DECOMMISSIONED"))
    ):
        return
    if record is None:
        if _has_known_names(member.host):
            yield Found("the ResourceManager does not know this node")
    elif record["state"] not in LIVE_STATES:
        yield Found(f"the ResourceManager has this node as {excerpt(record['state'])}")
    elif manager["running"] is False and manager["user"] and not manager["look_alikes"]:
        yield Found("no NodeManager was found running, though the ResourceManager has not noticed yet")


@HOST_RULES.add(
    "node-out-of-service",
    WARNING,
    CLUSTER,
    consequence="The node gets no new work.",
    fix="See the health report, or the exclude file.",
)
def _out_of_service(member: Member) -> Iterator[Found]:
    """The ResourceManager has the node as UNHEALTHY, DECOMMISSIONING or DECOMMISSIONED."""
    record = member.record
    if record and record["state"] in ("UNHEALTHY", "DECOMMISSIONING", "DECOMMISSIONED"):
        report = f": {excerpt(record['health_report'])}" if record["state"] == "UNHEALTHY" else ""
        yield Found(f"the ResourceManager has this node as {record['state']}{report}")


@HOST_RULES.add(
    "mark-not-in-force",
    ERROR,
    CLUSTER,
    consequence="The node gets work that was meant to stay away from it.",
    fix="Run `fence`, `drain` or `mark_unhealthy` again, or `restore`.",
)
def _mark_not_in_force(member: Member) -> Iterator[Found]:
    """A node is RUNNING though we drained or marked it, or has GPUs again though its fence is pending."""
    record, drain = member.record, member.ledger_entry.drain
    if record is None or record["state"] != "RUNNING":
        return
    if drain and not drain.returning:
        yield Found("it is drained in the ledger, but RUNNING at the ResourceManager")
    if any(item["kind"] == "unhealthy" for item in member.host["out_of_service"] or ()):
        yield Found("it is marked unhealthy, but RUNNING at the ResourceManager")
    if member.has_pending_fence and (record["total"] or {}).get(keys.GPU):
        yield Found("its fence is pending, but the ResourceManager counts its GPUs again, as after a restart")


@HOST_RULES.add(
    "gpu-count-differs",
    WARNING,
    CLUSTER,
    consequence="The scheduler goes by its own count: GPUs stay idle, or launches fail for lack of one.",
    fix="Look for an override made with `rmadmin -updateNodeResource`, the REST API or dynamic-resources.xml.",
    explained_by=("restart-pending", ANY_FATAL),
)
def _count_differs(member: Member) -> Iterator[Found]:
    """The ResourceManager counts other GPUs for a running node than its NodeManager is configured with."""
    record, configured = member.record, gpus_configured(member.host)
    if record and record["state"] == "RUNNING" and member.fleet.rm_knows_gpus and configured is not None:
        registered = (record["total"] or {}).get(keys.GPU, 0)
        if registered != configured and not member.has_pending_fence:
            present = len(member.host["gpus"])
            yield Found(
                f"GPUs: {present} present, {configured} configured, {registered} registered at the ResourceManager"
            )


@HOST_RULES.add(
    "node-gpu-type-undeclared",
    WARNING,
    CLUSTER,
    consequence="An application master that runs here and reads this host's files cannot ask for GPUs, or crashes.",
    fix=f"Add `{keys.GPU}` to `{keys.TYPES}` in resource-types.xml on this node too.",
    explained_by=("resource-type-undeclared", "resource-type-invalid", "gpus-not-offered"),
)
def _node_lacks_type(member: Member) -> Iterator[Found]:
    """The ResourceManager knows the GPU type, and a worker, even one without GPUs, does not."""
    settings = member.host["nodemanager"]["settings"]
    if member.fleet.rm_knows_gpus and settings and keys.GPU not in (settings[keys.TYPES] or "").split(","):
        yield Found(f"the cluster has the resource type {keys.GPU}, and this node does not declare it")


@HOST_RULES.add(
    "version-drift",
    WARNING,
    CLUSTER,
    consequence="A job can work on one node and fail on the next.",
    fix="Bring the node to the version of the others.",
)
def _version_drift(member: Member) -> Iterator[Found]:
    """The driver or Hadoop has another version than on most nodes with the same GPU model."""
    return map(Found, _drift(member, lambda name: not name.startswith("yarn.")))


@HOST_RULES.add(
    "setting-drift",
    WARNING,
    CLUSTER,
    consequence="The node behaves differently from its like.",
    fix="Give it the value of the others, or switch this rule off for it.",
    explained_by=(ANY_FATAL, "gpus-not-isolated", "gpus-not-offered", "recovery-incomplete", "executor-cgroups-differ"),
)
def _setting_drift(member: Member) -> Iterator[Found]:
    """A GPU, executor or recovery setting differs from that on most nodes with the same GPU model."""
    if differences := _drift(member, lambda name: name.startswith("yarn.")):
        yield Found("; ".join(differences))


@CLUSTER_RULES.add(
    "rm-unavailable",
    ERROR,
    CLUSTER,
    consequence="No job can be submitted, and the nodes were not held against the ResourceManager's view.",
    fix="Start a ResourceManager or make one active. If one is, set `gpufleet_rm_url` to its web address.",
    explained_by=(ANY_FATAL,),
)
def _unavailable(fleet: Fleet) -> Iterator[Found]:
    """Every ResourceManager is down, starting or on standby, or does not answer with YARN's JSON."""
    if fleet.unavailable and not fleet.locked:
        yield Found(fleet.unavailable)


@CLUSTER_RULES.add(
    "rm-unreadable",
    WARNING,
    CLUSTER,
    consequence="The nodes were not held against the ResourceManager's view.",
    fix="Check `gpufleet_keytab` and `gpufleet_ca_file`: see docs/secured-clusters.md.",
)
def _locked(fleet: Fleet) -> Iterator[Found]:
    """A ResourceManager answers, but our login fails, or its certificate is not trusted."""
    if fleet.unavailable and fleet.locked:
        yield Found(fleet.unavailable)


@CLUSTER_RULES.add(
    "rm-several-active",
    ERROR,
    CLUSTER,
    consequence="Nodes and jobs are split between them.",
    fix="Put all but one on standby.",
)
def _several_active(fleet: Fleet) -> Iterator[Found]:
    """More than one ResourceManager says that it is active."""
    active = [
        each["url"] for each in (fleet.view["resourcemanagers"] if fleet.view else ()) if each["ha_state"] == "ACTIVE"
    ]
    if len(active) > 1:
        yield Found(f"several ResourceManagers are active: {excerpt(', '.join(active))}")


@CLUSTER_RULES.add(
    "rm-standby-down",
    WARNING,
    CLUSTER,
    consequence="If the active ResourceManager fails, none takes over.",
    fix="Start it.",
)
def _standby_down(fleet: Fleet) -> Iterator[Found]:
    """One ResourceManager is active, and another does not answer."""
    for manager in fleet.view["resourcemanagers"] if fleet.view else ():
        if manager["error"]:
            yield Found(f"the ResourceManager {excerpt(manager['url'])} {manager['error']}")


@CLUSTER_RULES.add(
    "rm-gpu-type-undeclared",
    ERROR,
    CLUSTER,
    consequence="No GPU is scheduled.",
    fix=f"Add `{keys.GPU}` to `{keys.TYPES}` on every ResourceManager, use the dominant calculator, and restart them.",
)
def _rm_lacks_type(fleet: Fleet) -> Iterator[Found]:
    """Nodes offer GPUs, and the ResourceManager does not know that type."""
    lacking = [name for name, manager in fleet.resourcemanagers.items() if manager["declares_gpus"] is False]
    if fleet.largest_node and (lacking or fleet.rm_knows_gpus is False):
        who = f"the files of {', '.join(lacking)} do" if lacking else "the running ResourceManager does"
        yield Found(f"nodes offer GPUs, but {who} not declare the resource type {keys.GPU}")


@CLUSTER_RULES.add(
    "gpu-limit-too-low",
    WARNING,
    CLUSTER,
    consequence="A container that would fit on the largest node is refused, or waits for ever.",
    fix="Raise the limit to the largest node's GPUs. A queue's `maximum-allocation` that leaves GPUs out allows none.",
)
def _limit_too_low(fleet: Fleet) -> Iterator[Found]:
    """The cluster's maximum allocation, or a queue's limit, has fewer GPUs than the largest node."""
    limits = {limit["name"]: limit for manager in fleet.resourcemanagers.values() for limit in manager["gpu_limits"]}
    for limit in limits.values():
        if limit["gpus"] < fleet.largest_node:
            message = f"{limit['name']} is {limit['gpus']} GPUs, and the largest node has {fleet.largest_node}"
            yield Found(message, Place(limit["file"], limit["line"]) if limit["file"] else None)


@CLUSTER_RULES.add(
    "exclude-files-differ",
    ERROR,
    CLUSTER,
    consequence="At a failover, drained nodes return and others are shut down with their work.",
    fix="Keep the same exclude file on every ResourceManager.",
    explained_by=("exclude-file-unreadable",),
)
def _excludes_differ(fleet: Fleet) -> Iterator[Found]:
    """The ResourceManagers' exclude files do not name the same hosts."""
    lists = {
        name: set(each["excluded"]) for name, each in fleet.resourcemanagers.items() if each["excluded"] is not None
    }
    common = set.intersection(*lists.values()) if lists else set()
    if only := [
        f"only on {name}: {excerpt(', '.join(sorted(hosts - common)))}"
        for name, hosts in lists.items()
        if hosts - common
    ]:
        yield Found(f"the exclude files differ; {'; '.join(only)}")


@CLUSTER_RULES.add(
    "rm-drift",
    WARNING,
    CLUSTER,
    consequence="A failover changes how the cluster schedules.",
    fix="Keep the same files on every ResourceManager.",
    explained_by=(ANY_FATAL, "rm-gpu-type-undeclared"),
)
def _rm_drift(fleet: Fleet) -> Iterator[Found]:
    """The ResourceManagers differ in their version, resource types, scheduler or queues."""
    settings = {name: each["settings"] for name, each in fleet.resourcemanagers.items() if each["settings"] is not None}
    names = sorted({name for values in settings.values() for name in values})
    differing = [name for name in names if len({values.get(name) for values in settings.values()}) > 1]
    if differing:
        values = ", ".join(f"{_shown(each.get(differing[0]))} on {host}" for host, each in settings.items())
        more = f"; {len(differing) - 1} more settings differ" if differing[1:] else ""
        yield Found(f"{excerpt(differing[0])} is {values}{more}")


@CLUSTER_RULES.add(
    "node-not-in-inventory",
    INFO,
    CLUSTER,
    consequence="Their GPUs were not audited.",
    fix="Add them to the inventory.",
)
def _strangers(fleet: Fleet) -> Iterator[Found]:
    """The ResourceManager has live nodes that the inventory lacks. Not checked under `--limit`, or in a slice."""
    known = {record["host"] for record in fleet.registrations.values()}
    unsure = any(name not in fleet.registrations and not _has_known_names(host) for name, host in fleet.hosts.items())
    nodes = fleet.view["nodes"] if fleet.view and not (fleet.partial or unsure) else []
    if strangers := [node["host"] for node in nodes if node["state"] in LIVE_STATES and node["host"] not in known]:
        yield Found(f"the ResourceManager has {len(strangers)} more nodes: {excerpt(', '.join(strangers))}")
