"""Edits each ResourceManager's exclude file, and foresees what the refresh will do."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...module_utils._cluster.node_state import YarnState
from ...module_utils._shell import excerpt
from .._hadoop import exclude_file
from .._hadoop.files import ConfigError
from .._hadoop.version import version_obstacle
from .._output.results import Refusal
from .cluster_state import ClusterState, ExcludeFile, ResourceManagerWrite


def content_of(file: ExcludeFile) -> bytes:
    return exclude_file.empty_file(file.path) if file.content is None else file.content.encode("latin-1")


def is_excluded(file: ExcludeFile, hosts: Collection[str], host: str) -> bool:
    names = {host, file.addresses.get(host, host)}
    return any(name in hosts for name in names) or bool(file.included and names.isdisjoint(file.included))


def excluded_by_others(cluster: ClusterState, host: str) -> bool:
    file = cluster.active.exclude
    if file.content is None:
        return False
    others = exclude_file.without_host(file.path, content_of(file), host)
    return is_excluded(file, exclude_file.read_exclusions(file.path, others).hosts or (), host)


def plan_exclusions(
    cluster: ClusterState, add: Mapping[str, int | None], remove: Collection[str]
) -> dict[str, ResourceManagerWrite]:
    """Plan each exclude file with these hosts added and removed. `add` has each host's deadline."""
    if not cluster.is_complete:
        raise Refusal(f"a failover reads the other exclude file, so each must be written, and {cluster.gap}")
    if add and (obstacle := version_obstacle(cluster.active.version)):
        raise Refusal(f"{obstacle}, and a drained node could not be restored")
    writes, expected = {}, dict[str, bool]()
    for name in cluster.active_first:
        file = cluster.managers[name].exclude
        if file.obstacle:
            raise Refusal(f"{name}: {file.obstacle}")
        content = content_of(file)
        try:
            for host, deadline in add.items():
                content = exclude_file.with_host(file.path, content, host, deadline)
        except ConfigError as error:
            raise Refusal(f"{name}: {error}. {error.fix.rstrip('.')}") from None
        for host in remove:
            content = exclude_file.without_host(file.path, content, host)
        hosts = exclude_file.read_exclusions(file.path, content).hosts
        if hosts is None or not hosts >= add.keys():
            raise Refusal(f"{name}: {file.path} would not read back as it was meant; simplify it")
        differs = content.decode("latin-1") != file.content
        if name == cluster.active_first[0]:
            _refuse_side_effects(cluster, file, hosts, {*add, *remove})
            expected = {host: is_excluded(file, hosts, host) for host in (*add, *remove)}
            if not (differs or remove or any(cluster.state_of(host).is_admitted for host in add)):
                expected = {}
        live = tuple(host for host in add if cluster.state_of(host).is_live)
        text = content.decode("latin-1") if differs else None
        writes[name] = ResourceManagerWrite(None, file, text, expected, live, name == cluster.active_first[0])
    return writes


def _refuse_side_effects(cluster: ClusterState, file: ExcludeFile, hosts: Collection[str], meant: set[str]) -> None:
    effects = []
    for host, node in cluster.nodes.items():
        if not node.state.is_live or host in meant:
            continue
        drain = cluster.ledger.nodes[host].drain if host in cluster.ledger.nodes else None
        goes_out = is_excluded(file, hosts, host)
        # What another run of ours began is ours to finish.
        if goes_out != (node.state is YarnState.DECOMMISSIONING) and not (drain and drain.returning != goes_out):
            effects.append(f"{'exclude' if goes_out else 'readmit'} {host}")
    if effects:
        raise Refusal(
            f"the refresh would also {excerpt(', '.join(effects), 400)}, because {file.path} or the include file has "
            "changed since the last one. Undo that edit, or apply it with yarn rmadmin -refreshNodes -g -1 -server"
        )
