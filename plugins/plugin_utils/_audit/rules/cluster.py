"""Rules about the ResourceManagers together, and the cluster as a whole."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._cluster.node_state import YarnState
from ....module_utils._shell import excerpt
from ..._hadoop import keys
from ..._hadoop.files import Place
from ..._output.lines import ERROR, INFO, WARNING
from .fleet import Fleet, has_known_names, shown
from .rule import ANY_FATAL, CLUSTER, Found, RuleSet

CLUSTER_RULES: RuleSet[Fleet] = RuleSet()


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
        values = ", ".join(f"{shown(each.get(differing[0]))} on {host}" for host, each in settings.items())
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
    unsure = any(name not in fleet.registrations and not has_known_names(host) for name, host in fleet.hosts.items())
    nodes = fleet.view["nodes"] if fleet.view and not (fleet.partial or unsure) else []
    if strangers := [node["host"] for node in nodes if YarnState(node["state"]).is_live and node["host"] not in known]:
        yield Found(f"the ResourceManager has {len(strangers)} more nodes: {excerpt(', '.join(strangers))}")
