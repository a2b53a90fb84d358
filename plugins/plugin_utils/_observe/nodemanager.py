"""Observes one worker: its NodeManager's files, whatever they point at, and its GPUs."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from dataclasses import dataclass, replace

from ...module_utils._gpu import probe
from ...module_utils._gpu.snapshot import GpuSnapshot, read_snapshot
from ...module_utils._shell import Sections, command, text_of
from .._ansible.options import Options
from .._hadoop import discovery, executor, keys, services
from .._hadoop.configuration import Configuration, Jvm
from .._hadoop.daemon_files import GPU_LIST, NODE_RESOURCES, SITE_FILES, DaemonFiles, load_daemon_files
from .._hadoop.evidence import Evidence
from .._hadoop.executor_cfg import ExecutorCfg
from .._hadoop.files import Absence, ConfigError
from .._hadoop.nodemanager_start import predict_start, uses_gpu_plugin
from .._hadoop.startup import Startup
from .._hadoop.version import SUPPORTED, release_of
from .._records import node as record
from . import executor_files, running_nodemanager
from .channel import Channel, functions
from .daemon import NODEMANAGER, Daemon, find_daemon
from .daemon_user import program_run
from .executor_files import ExecutorFile
from .running_nodemanager import RunningNodeManager

_STEP_SECONDS = 20
# Fetched on the way, since each further round trip costs as much as the whole sweep.
_OURS = (record.NAME, "restarting-nm.json", "holders", "offered-gpus")


@dataclass(frozen=True)
class Worker:
    daemon: Daemon
    files: DaemonFiles | None
    evidence: Evidence
    startup: Startup
    # None unless the Linux executor is chosen.
    executor_file: ExecutorFile | None
    # None unless it runs.
    running: RunningNodeManager | None
    # The containers that live on in their cgroups while it does not run.
    orphans: tuple[str, ...]
    # The files that jobs on this host read, where those are not the daemon's.
    client_files: DaemonFiles | None
    # None unless they were asked for.
    gpus: GpuSnapshot | None


def observe_worker(host: Channel, options: Options, *, with_gpus: bool) -> Worker:
    daemon = find_daemon(
        host, NODEMANAGER, options, also=[GPU_LIST, *(f"{options['state_dir']}/{name}" for name in _OURS)]
    )
    if daemon.process is None:
        daemon = replace(daemon, yarn_home=_recorded_home(daemon, options["state_dir"]) or daemon.yarn_home)
    missing = daemon.missing_configuration()
    files = None if missing else daemon.files

    # Its files may be broken while it runs; its usual port then serves.
    steps, discovers = running_nodemanager.requests(daemon, files.config if files else None), ""
    if files and files.config:
        # The prediction meets the same error, and reports it.
        with suppress(ConfigError):
            steps += _file_steps(daemon, files, files.config, options)
            discovers = _discovery_step(daemon, files.config)
    steps += discovers
    if with_gpus:
        after_query = "discovery_step" if discovers else "true"
        steps += probe.probe_gpus(
            nvidia_smi=options["nvidia_smi"], seconds=options["probe_timeout"], after_query=after_query
        )
    elif discovers:
        steps += probe.run_nvidia_smi(options["nvidia_smi"], options["probe_timeout"], "discovery_step")
    if discovers:
        steps += f"bounded {_STEP_SECONDS} description_step\n"
    sections = daemon.user.run(probe.FUNCTIONS + functions("nodemanager") + steps) if steps else {}

    evidence, executor_file = _evidence(daemon, sections), executor_files.read_executor_file(daemon.user, sections)
    cfg_root = (
        executor_file.cfg.get("cgroups", "root")
        if executor_file and isinstance(executor_file.cfg, ExecutorCfg)
        else None
    )
    mounted = posixpath.dirname(executor.mounted_controller(daemon.mounts) or "/")
    if cfg_root and cfg_root != mounted and cfg_root not in evidence.paths:
        # It may be another name for the same directory.
        evidence = replace(
            evidence,
            paths={**evidence.paths, **daemon.user.paths_in(daemon.user.run(_inspect("cfg", cfg_root, mounted)))},
        )
    return Worker(
        daemon=daemon,
        files=files,
        evidence=evidence,
        startup=predict_start(files, release_of(daemon.version), evidence)
        if files
        else Startup((missing,) if missing else ()),
        executor_file=executor_file,
        running=running_nodemanager.read_running(daemon, sections),
        orphans=() if daemon.process else tuple(running_nodemanager.open_minors(sections).keys() - {"."}),
        client_files=_client_files(daemon, options.get("client_conf_dir")) if with_gpus else None,
        gpus=read_snapshot(sections) if with_gpus else None,
    )


def _recorded_home(daemon: Daemon, state_dir: str) -> str | None:
    path = f"{state_dir}/{record.NAME}"
    try:
        kept = record.read_record(path, daemon.user.read_file(path))
    except ConfigError:
        # Whoever needs the rest of it meets the same error, and reports it.
        return None
    return kept.yarn_home if kept else None


def inspect_files(
    daemon: Daemon, files: DaemonFiles, options: Options, known: Evidence
) -> tuple[Evidence, ExecutorFile | None]:
    """Gather the evidence for files that are not written yet."""
    assert files.config is not None
    sections = daemon.user.run(functions("nodemanager") + _file_steps(daemon, files, files.config, options))
    evidence = replace(
        known, paths={**known.paths, **daemon.user.paths_in(sections)}, checksetup=program_run(sections, "checksetup")
    )
    return evidence, executor_files.read_executor_file(daemon.user, sections)


def _file_steps(daemon: Daemon, files: DaemonFiles, config: Configuration, options: Options) -> str:
    paths = services.paths_to_inspect(config)
    return _executor_steps(daemon, files, config, options) + (_inspect("services", *paths) if paths else "")


def _client_files(daemon: Daemon, chosen: str | None) -> DaemonFiles | None:
    # Under TDP the daemon has conf.nm, and plain conf is the client's.
    directory = chosen or (daemon.conf_dir or "").removesuffix(".nm")
    if directory in ("", daemon.conf_dir):
        return None
    daemon.user.fetch([f"{directory}/{name}" for name in (*SITE_FILES, NODE_RESOURCES)])
    if daemon.user.read_file(f"{directory}/yarn-site.xml") is Absence.MISSING and not chosen:
        return None
    return load_daemon_files(daemon.user.read_file, directory, NODE_RESOURCES, Jvm())


def _inspect(name: str, *arguments: str, function: str = "inspect") -> str:
    return command("bounded", _STEP_SECONDS, "section", f"paths {name}", function, *arguments)


def _executor_steps(daemon: Daemon, files: DaemonFiles, config: Configuration, options: Options) -> str:
    if not executor.is_linux(config):
        return ""
    steps, paths = "", []
    if program := executor.program_path(config, files.yarn_home, files.cwd):
        paths.append(program)
        if daemon.user.can_act:
            steps += command("bounded", _STEP_SECONDS, "check_executor", program)
    steps += executor_files.request(
        executor_files.candidates(options["executor_cfg"], program, files.conf_dir), _STEP_SECONDS
    )
    hierarchy, mount_path = executor.hierarchy(config), config.get(keys.CGROUP_MOUNT_PATH)
    if mount_path:
        paths.append(mount_path)
    if directory := executor.listed_directory(config):
        steps += _inspect("controllers", directory, hierarchy, function="inspect_controllers")
        steps += _cgroup_steps(directory, "*devices*", hierarchy)
    elif controller := executor.devices_controller(config, Evidence(mounts=daemon.mounts)):
        path = executor.hierarchy_path(controller, hierarchy)
        paths += [controller, path, posixpath.dirname(path)]
        steps += _cgroup_steps(*posixpath.split(controller), hierarchy)
    return steps + _inspect("executor", *paths)


def _cgroup_steps(parent: str, pattern: str, hierarchy: str) -> str:
    steps = (("openable", "open_in_cgroups", parent, pattern, hierarchy), ("boot-files", "boot_files"))
    return "".join(command("bounded", _STEP_SECONDS, "section", *step) for step in steps)


def _discovery_step(daemon: Daemon, config: Configuration) -> str:
    """Give the shell that runs the discovery program, or nothing unless the NodeManager would run one."""
    if not (uses_gpu_plugin(config) and discovery.is_automatic(config)):
        return ""
    release, path = release_of(daemon.version), discovery.configured_path(config, daemon.cwd)
    accepts_file = all(discovery.accepts_as_file(config, each) for each in ([release] if release else SUPPORTED))
    choice = (path or "", str(accepts_file).lower(), *discovery.DEFAULT_PROGRAMS)
    daemon_env = (daemon.process and daemon.process.env) or {}
    discover = command("discover", str(daemon.user.can_act).lower(), daemon_env.get("LD_LIBRARY_PATH", ""), *choice)
    return (
        _inspect("discovery", *discovery.paths_to_inspect(path))
        + f"discovery_step() {{\n{discover}}}\ndescription_step() {{\n{command('describe_discovery', *choice)}}}\n"
    )


def _evidence(daemon: Daemon, sections: Sections) -> Evidence:
    query = program_run(sections, "query")
    hung = query is not None and query.stdout.status is None
    query_serves = "discovery-is-query" in sections or (hung and "discovery-same-file" in sections)
    obstacle = daemon.user.obstacle
    if text_of(sections, "stuck") or hung:
        obstacle = "nvidia-smi is stuck"
    elif daemon.user.can_act:
        obstacle = "there was no answer in time"
    return Evidence(
        paths=daemon.user.paths_in(sections),
        mounts=daemon.mounts,
        discovery=query if query_serves else program_run(sections, "discovery"),
        checksetup=program_run(sections, "checksetup"),
        discovery_replacer=text_of(sections, "discovery-replacer"),
        hierarchy_made_at_boot=bool(sections["boot-files"].body) if "boot-files" in sections else None,
        open_to_all=running_nodemanager.open_minors(sections).get("."),
        obstacle=obstacle,
    )
