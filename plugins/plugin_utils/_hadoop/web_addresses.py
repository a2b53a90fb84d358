"""Where the daemons' web servers listen, by Hadoop's files."""

from __future__ import annotations

import re

from . import java, keys
from .configuration import Configuration

ANY_ADDRESS = "0.0.0.0"
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?", re.ASCII)


def scheme(config: Configuration) -> str:
    return "https" if config.trimmed("yarn.http.policy").upper() == "HTTPS_ONLY" else "http"


def uses_kerberos(config: Configuration) -> bool:
    """Say whether the cluster uses Kerberos, for RPC or for HTTP.

    For HTTP, a class's name stands for a handler that takes Kerberos among others.
    """
    settings = ("hadoop.security.authentication", "hadoop.http.authentication.type")
    return any(config.trimmed(name).lower() not in ("", "simple") for name in settings)


def goes_by_name(config: Configuration) -> bool:
    """Say whether a web server must be asked by its host's name.

    A certificate and a service's principal are for a host's name, not for its address.
    """
    return scheme(config) == "https" or uses_kerberos(config)


def nodemanager_address(config: Configuration) -> tuple[str, int] | None:
    return _address(config, "yarn.nodemanager", "", 8044 if scheme(config) == "https" else 8042)


def resourcemanager_addresses(config: Configuration) -> dict[str, tuple[str, int]]:
    """Give each ResourceManager's web address by its id, which is empty without high availability."""
    ids = java.trimmed_strings(config.get(keys.RM_IDS)) if config.boolean(keys.RM_HA, False) else []
    port = 8090 if scheme(config) == "https" else 8088
    found = {name: _address(config, "yarn.resourcemanager", name and f".{name}", port) for name in ids[:8] or [""]}
    return {name: address for name, address in found.items() if address}


def url(config: Configuration, host: str, port: int) -> str:
    return f"{scheme(config)}://{'127.0.0.1' if host == ANY_ADDRESS else host}:{port}"


def _address(config: Configuration, daemon: str, suffix: str, default_port: int) -> tuple[str, int] | None:
    setting = f"{daemon}.webapp{'.https' if scheme(config) == 'https' else ''}.address{suffix}"
    match = _ADDRESS.fullmatch(config.trimmed(setting) or config.trimmed(f"{daemon}.hostname{suffix}", ANY_ADDRESS))
    if match is None:
        return None
    bound = _ADDRESS.fullmatch(config.trimmed(f"{daemon}.bind-host"))
    host = bound[1] if bound and match[1] == ANY_ADDRESS and not goes_by_name(config) else match[1]
    return host, int(match[2] or default_port)
