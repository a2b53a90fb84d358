"""Finds whether Java's temporary directory can hold a native library, as the recovery store's LevelDB needs."""

from __future__ import annotations

import re

from .._hadoop.evidence import NoexecDirectory, mount_options
from .daemon import ENV_SCRIPTS, Daemon
from .daemon_user import inspection

# LevelDB's own setting comes first.
_PROPERTIES = ("library.leveldbjni.path", "java.io.tmpdir")
_LIBRARIES = ("libleveldbjni64-1.8.so", "libleveldbjni-1.8.so", "libleveldbjni.so")
_SYSTEM_LIBRARY_DIRS = "/usr/lib64:/lib64:/usr/lib/x86_64-linux-gnu/jni:/usr/lib/aarch64-linux-gnu/jni:/usr/lib"


def noexec_tmpdir(daemon: Daemon) -> NoexecDirectory | None:
    env = (daemon.process and daemon.process.env) or {}
    for_java = f"{env.get('JAVA_TOOL_OPTIONS', '')} {env.get('_JAVA_OPTIONS', '')}"
    in_force = _named_in(for_java) or next(filter(None, map(daemon.system_properties().get, _PROPERTIES)), "/tmp")
    in_scripts = _named_in(_scripts(daemon))
    # The scripts tell of the next start, but they may mean another daemon.
    path = in_scripts or in_force
    if "noexec" not in mount_options(daemon.mounts, path.rstrip("/")) or _is_installed(daemon):
        return None
    return NoexecDirectory(path, is_certain=path == in_force if daemon.process else in_scripts is not None)


def _scripts(daemon: Daemon) -> str:
    files = [daemon.user.read_file(f"{daemon.conf_dir}/{name}") for name in ENV_SCRIPTS]
    text = b"\n".join(file for file in files if isinstance(file, bytes)).decode("utf-8", "replace")
    return "\n".join((*(line.partition("#")[0] for line in text.splitlines()), daemon.unit.get("Environment", "")))


def _named_in(options: str) -> str | None:
    values = (re.findall(rf"-D{re.escape(name)}=[\"']?([^\s\"']+)", options) for name in _PROPERTIES)
    return next((str(found[-1]) for found in values if found), None)


def _is_installed(daemon: Daemon) -> bool:
    """Say whether the library is on Java's library path, from where it is loaded without being unpacked."""
    directories = (daemon.system_properties().get("java.library.path") or _SYSTEM_LIBRARY_DIRS).split(":")[:32]
    paths = [f"{directory}/{name}" for directory in directories for name in _LIBRARIES]
    return any(info.exists for info in daemon.user.paths_in(daemon.user.run(inspection("leveldb", *paths))).values())
