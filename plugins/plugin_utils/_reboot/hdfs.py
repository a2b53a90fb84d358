"""Whether HDFS can do without this host's DataNode for the length of a reboot."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...module_utils._cluster.http import entries, number, text
from ...module_utils._cluster.view import base_url
from ...module_utils._shell import excerpt
from .._ansible.options import Options
from .._hadoop import java
from .._hadoop.configuration import Configuration
from .._hadoop.files import ConfigError
from .._observe.node_state import NodeState
from .._observe.resourcemanager import ask
from .._output.lines import counted, host_list

# A DataNode reports every 3 s. The NameNode counts a silent one as live, with all its blocks, for over ten minutes.
_SILENT_SECONDS = 15
_LAST_COPIES = ("HighestPriorityLowRedundancyReplicatedBlocks", "HighestPriorityLowRedundancyECBlocks")


@dataclass(frozen=True)
class HdfsState:
    # Why this host must not go down now, and whether waiting could change that.
    obstacle: str | None = None
    may_pass: bool = True
    # Whether the NameNodes hear from this host's DataNode.
    is_heard: bool = False


def read_hdfs(node: NodeState, options: Options, own_names: Collection[str]) -> HdfsState:
    assert node.worker.files is not None
    try:
        config = node.config.plus(node.worker.files.reader.definitions("hdfs-site.xml") or ())
        given = [base_url(address) for address in options["namenode_url"] or ()]
        services = [given] if given else list(namenode_urls(config))
    except ConfigError as error:
        return HdfsState(f"hdfs-site.xml cannot be read: {error}", may_pass=False)
    if not (services and all(services)):
        return HdfsState("the NodeManager's files name no NameNode; set gpufleet_namenode_url", may_pass=False)
    if (java.parse_setting_integer(config.get("dfs.replication") or "3") or 0) < 2:
        return HdfsState("dfs.replication is 1, so its DataNode has the only copy of its blocks", may_pass=False)
    states = [_read_service(node, urls, own_names) for urls in services]
    worst = next((state for state in states if state.obstacle), states[0])
    return HdfsState(worst.obstacle, worst.may_pass, all(state.is_heard for state in states))


def namenode_urls(config: Configuration) -> Iterator[list[str]]:
    """Give the web addresses of each name service's NameNodes."""
    scheme, port = ("https", 9871) if config.trimmed("dfs.http.policy").upper() == "HTTPS_ONLY" else ("http", 9870)
    services = java.trimmed_strings(config.get("dfs.internal.nameservices") or config.get("dfs.nameservices"))
    kind, _, authority = config.trimmed("fs.defaultFS").partition("://")

    def url(suffix: str) -> str | None:
        web_host, _, web_port = config.trimmed(f"dfs.namenode.{scheme}-address{suffix}").rpartition(":")
        rpc = config.trimmed(f"dfs.namenode.rpc-address{suffix}") or (authority if kind == "hdfs" else "")
        host = web_host if web_host not in ("", "0.0.0.0") else rpc.partition("/")[0].partition(":")[0]
        return f"{scheme}://{host}:{web_port or port}" if host else None

    for service in services or [""]:
        ids = java.trimmed_strings(config.get(f"dfs.ha.namenodes.{service}"))
        suffixes = [f".{service}.{each}" for each in ids] or [service and f".{service}"]
        yield list(filter(None, map(url, suffixes)))


def _read_service(node: NodeState, urls: list[str], own_names: Collection[str]) -> HdfsState:
    def bean(url: str, name: str) -> dict[str, Any]:
        reply = ask(node.worker.daemon, f"{url}/jmx", qry=f"Hadoop:service=NameNode,name={name}")
        return next(iter(entries(reply, "beans")), {})

    for url in urls:
        if text(figures := bean(url, "FSNamesystem"), "tag.HAState") == "active":
            return judge_hdfs(figures, bean(url, "NameNodeInfo"), own_names)
    return HdfsState(f"no active NameNode answers at {excerpt(', '.join(urls))}; gpufleet_namenode_url names others")


def judge_hdfs(figures: dict[str, Any], info: dict[str, Any], own_names: Collection[str]) -> HdfsState:
    """Judge from the NameNode's beans FSNamesystem and NameNodeInfo."""
    live = None
    with suppress(ValueError, RecursionError):
        live = json.loads(text(info, "LiveNodes") or "")
    if not isinstance(live, dict) or number(figures, _LAST_COPIES[0]) is None:
        return HdfsState("the NameNode does not tell the state of its DataNodes and blocks")

    def is_own(name: str) -> bool:
        return any(each.rpartition(":")[0] in own_names for each in (name, text(live[name], "xferaddr") or ""))

    silent = [name for name in live if (number(live[name], "lastContact") or 0) > _SILENT_SECONDS]
    is_heard = any(is_own(name) and name not in silent for name in live)
    others = [name for name in live if not is_own(name) and text(live[name], "adminState") == "In Service"]
    last_copies = sum(number(figures, name) or 0 for name in _LAST_COPIES)
    if down := [name for name in others if name in silent]:
        return HdfsState(f"the DataNode {excerpt(host_list(down))} does not answer", is_heard=is_heard)
    if not others:
        return HdfsState("no other DataNode is in service", may_pass=False, is_heard=is_heard)
    if text(info, "Safemode"):
        return HdfsState("the NameNode is in safe mode", is_heard=is_heard)
    if last_copies:
        return HdfsState(f"HDFS has {counted(last_copies, 'block')} with no copy to spare", is_heard=is_heard)
    return HdfsState(is_heard=is_heard)
