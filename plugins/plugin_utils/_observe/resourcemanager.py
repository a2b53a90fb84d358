"""Observes one ResourceManager's host: its files, its exclude file and the values in force."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._cluster.http import number, text
from ...module_utils._cluster.view import ClusterUnavailable, ClusterView, await_active, base_url, read_cluster
from ...module_utils._safe_mode import episode
from ...module_utils._shell import separately
from .._ansible.options import Options
from .._hadoop import keys, shown_settings, web_addresses
from .._hadoop.configuration import Configuration
from .._hadoop.daemon_files import DaemonFiles
from .._hadoop.exclude_file import Exclusions, read_exclusions
from .._hadoop.files import Absence, ConfigUnknown
from .._hadoop.resourcemanager_start import predict_rm_start
from .._hadoop.startup import Startup
from .._records import ledger
from . import web
from .access import chosen_access
from .addresses import addresses_of
from .channel import Channel, functions
from .daemon import RESOURCEMANAGER, Daemon, find_daemon

FAILOVER_SECONDS = 30
# For a task that can also go on with no active ResourceManager.
SHORT_WAIT_SECONDS = 10


@dataclass(frozen=True)
class ResourceManager:
    daemon: Daemon
    files: DaemonFiles | None
    startup: Startup
    # None if no exclude file is set.
    exclusions: Exclusions | None
    # None if it does not run, or cannot be asked.
    in_force: Mapping[str, str | None] | None


def our_files(options: Options) -> list[str]:
    return [f"{options['state_dir']}/{name}" for name in (ledger.NAME, episode.SETTINGS, episode.STATE, episode.FLEET)]


def observe_resourcemanager(host: Channel, options: Options) -> ResourceManager:
    daemon = find_daemon(host, RESOURCEMANAGER, options, also=our_files(options))
    if missing := daemon.missing_configuration():
        return ResourceManager(daemon, None, Startup((missing,)), None, None)
    files = daemon.files
    startup = predict_rm_start(files, daemon.known_release)
    if files.config is None or startup.is_aborted:
        return ResourceManager(daemon, files, startup, None, None)
    exclusions = None
    if name := files.config.get(keys.EXCLUDE_PATH):
        # A relative name is opened from the daemon's working directory.
        path = posixpath.join(daemon.cwd or "", name)
        exclusions = read_exclusions(path, daemon.user.read_file(path) if path.startswith("/") else Absence.RELATIVE)
    return ResourceManager(daemon, files, startup, exclusions, _in_force(daemon, files.config))


def own_address(daemon: Daemon, config: Configuration) -> tuple[str, tuple[str, int]] | None:
    """Give this host's id among the ResourceManagers, and its web address."""
    addresses = web_addresses.resourcemanager_addresses(config).items()
    names = {name.lower() for name in daemon.host_names}
    names |= {name.partition(".")[0] for name in names if not name[:1].isdigit()}
    own = [pair for pair in addresses if len(addresses) == 1 or pair[0] == config.trimmed(keys.RM_ID)]
    own = own or [pair for pair in addresses if pair[1][0].lower() in names]
    # Hadoop knows itself by an alias too.
    aliases = {} if own else addresses_of(daemon, [host for _, (host, _) in addresses])
    return next(iter(own or (pair for pair in addresses if aliases.get(pair[1][0]) in names)), None)


def identity(daemon: Daemon, config: Configuration) -> tuple[str, str]:
    """Give this ResourceManager's id, and its URL from its own host."""
    own = own_address(daemon, config)
    if own is None:
        raise ConfigUnknown(
            "it is not clear which of the ResourceManagers this host is", f"Set {keys.RM_ID} in its files."
        )
    return own[0], web.local_url(daemon, config, *own[1])


def ask(daemon: Daemon, url: str, **query: str) -> dict[str, Any] | None:
    return web.fetcher(daemon.user.run, daemon.access)("GET", [web.with_user(daemon, url, **query)])[0].json()


def ha_state(daemon: Daemon, own_url: str) -> str | None:
    return text(ask(daemon, f"{own_url}/ws/v1/cluster/info") if daemon.process else None, "clusterInfo", "haState")


def is_on_standby(daemon: Daemon, url: str) -> bool:
    return text(ask(daemon, f"{url}/ws/v1/cluster/info"), "clusterInfo", "haState") == "STANDBY"


def started_on(daemon: Daemon, url: str) -> int | None:
    """Ask when the ResourceManager started. That changes at each start and each failover."""
    return number(ask(daemon, f"{url}/ws/v1/cluster/info"), "clusterInfo", "startedOn")


def _in_force(daemon: Daemon, config: Configuration) -> Mapping[str, str | None] | None:
    own = own_address(daemon, config)
    base = web.own_url(daemon, config, own[1] if own else None)
    names = shown_settings.of_resourcemanager(daemon.release)
    if not base:
        return None
    values = web.settings_in_force(daemon.user.run(separately([web.settings_request(daemon, base, names)])), names)
    return values if isinstance(values, dict) else None


def await_cluster(host: Channel, options: Options, daemon: Daemon, seconds: int = FAILOVER_SECONDS) -> ClusterView:
    """Wait for an active ResourceManager, and read the cluster. The live maximum would use up an application id."""
    return await_active(lambda: ask_cluster(host, options, daemon, live_maximum=False), seconds)


def ask_cluster(host: Channel, options: Options, daemon: Daemon | None, *, live_maximum: bool) -> ClusterView:
    """Read the cluster from this host, at `rm_url` or at the addresses in its files."""
    urls = [base_url(address) for address in options["rm_url"] or ()]
    if urls and daemon is None:
        fetch = web.fetcher(lambda body: host(functions("user") + body), chosen_access(options))
        return read_cluster(fetch, urls, options["yarn_user"], live_maximum=live_maximum)
    daemon = daemon or find_daemon(host, RESOURCEMANAGER, options)
    user = daemon.user.account.name if daemon.user.account else None
    fetch = web.fetcher(daemon.user.run, daemon.access)
    return read_cluster(fetch, urls or configured_urls(daemon), user, live_maximum=live_maximum)


def configured_urls(daemon: Daemon) -> list[str]:
    config = None if daemon.missing_configuration() else daemon.files.config
    addresses = web_addresses.resourcemanager_addresses(config).values() if config else ()
    if config is None or not addresses:
        raise ClusterUnavailable(
            "the ResourceManager's address cannot be read from the host's files; set gpufleet_rm_url"
        )
    return [web.local_url(daemon, config, *address) for address in addresses]
