"""A cluster's hosts, from the address of any of its ResourceManagers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode, urlsplit

from ...module_utils._cluster.http import Fetch, text
from ...module_utils._cluster.node_state import YarnState
from ...module_utils._cluster.view import ClusterUnavailable, await_active, read_cluster
from ...module_utils._shell import excerpt
from .._hadoop import java, keys, web_addresses
from .._hadoop.configuration import Configuration
from .._hadoop.files import ConfigError, Place
from .._hadoop.xml_reader import Definition
from .._observe.resourcemanager import SHORT_WAIT_SECONDS

Entry = dict[str, Any]

# Anyone may register a node under any name, and a name goes into patterns, paths and ssh's arguments.
_HOST_NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
_ADDRESS_SETTINGS = ("hostname", "webapp.address", "webapp.https.address")


def read_members(fetch: Fetch, urls: Sequence[str], user: str | None) -> Entry:
    """Ask the cluster for its `nodes` and `resourcemanagers` by host name, and give the names that were `left_out`."""
    cluster = await_active(lambda: read_cluster(fetch, urls, user, live_maximum=False), SHORT_WAIT_SECONDS).facts()
    # A NodeManager that changed its port is listed twice, and the live record is the one that counts.
    nodes = {node["host"]: node for node in sorted(cluster["nodes"], key=lambda node: YarnState(node["state"]).is_live)}
    managers = _managers(fetch, cluster, user)
    left_out = {name for name in (*nodes, *managers) if not _HOST_NAME.fullmatch(name)}
    if not nodes.keys() - left_out:
        raise ClusterUnavailable(
            f"the ResourceManager {excerpt(cluster['active'])} knows no node; after a start they take 30 s to register"
        )
    return {
        "nodes": {name: nodes[name] for name in sorted(nodes.keys() - left_out)},
        "resourcemanagers": {name: managers[name] for name in sorted(managers.keys() - left_out)},
        "left_out": sorted(map(excerpt, left_out)),
    }


def _managers(fetch: Fetch, cluster: Entry, user: str | None) -> dict[str, Entry]:
    """List the ResourceManagers by the active one's settings, since an address that we were given may be a proxy's."""

    def settings(names: Sequence[str]) -> list[Definition]:
        queries = (urlencode({"name": name} | ({"user.name": user} if user else {})) for name in names)
        replies = fetch("GET", [f"{cluster['active']}/conf?{query}" for query in queries])
        values = (text(reply.json(), "property", "value") for reply in replies)
        return [Definition(name, value, False, Place("/conf")) for name, value in zip(names, values, strict=True)]

    config = Configuration(settings([keys.RM_HA, keys.RM_IDS, keys.RM_ID, "yarn.http.policy"]))
    try:
        ids = java.trimmed_strings(config.get(keys.RM_IDS))[:8] if config.boolean(keys.RM_HA, False) else []
        suffixes = [f".{name}" for name in ids] or [""]
        config = config.plus(
            settings([f"yarn.resourcemanager.{name}{suffix}" for name in _ADDRESS_SETTINGS for suffix in suffixes])
        )
        addresses, active_id = (
            web_addresses.resourcemanager_addresses(config),
            config.trimmed(keys.RM_ID) if ids else "",
        )
    except ConfigError:
        addresses, active_id = {}, ""
    configured = {
        host: {"id": name or None, "url": web_addresses.url(config, host, port), "active": name == active_id}
        for name, (host, port) in addresses.items()
        if host != web_addresses.ANY_ADDRESS
    }
    return configured or {
        urlsplit(each["url"]).hostname or "": {
            "id": None,
            "url": each["url"],
            "active": each["url"] == cluster["active"],
        }
        for each in cluster["resourcemanagers"]
    }
