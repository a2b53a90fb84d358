"""Observes one worker: its NodeManager's files, whatever they point at, and its GPUs."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...module_utils._gpu import probe
from ...module_utils._gpu.snapshot import GpuSnapshot, read_snapshot
from ...module_utils._shell import Sections, command, cut_off, separately, text_of
from .._ansible.options import Options
from .._hadoop import discovery, services
from .._hadoop.configuration import Configuration, Jvm
from .._hadoop.daemon_files import GPU_LIST, NODE_RESOURCES, SITE_FILES, DaemonFiles, load_daemon_files
from .._hadoop.docker import allows_docker
from .._hadoop.evidence import Evidence
from .._hadoop.files import Absence, ConfigError
from .._hadoop.nodemanager_start import predict_start, uses_gpu_plugin
from .._hadoop.startup import Startup
from .._hadoop.version import ASSUMED
from .._records import mig_layouts, samples, shrunk
from .._records import node as record
from . import running_nodemanager
from .channel import Channel, functions
from .daemon import NODEMANAGER, Daemon, find_daemon
from .daemon_user import inspection_step, program_run
from .docker import Docker, docker_steps, read_docker, with_docker_processes
from .executor import ExecutorFile, executor_steps, with_executor
from .java_tmpdir import noexec_tmpdir
from .mig import Mig, observe_mig, with_instances
from .mig_wrapper import SWITCH, wrapper_variables
from .running_nodemanager import RunningNodeManager
from .samples import keeping_sample, why_unwritten
from .steps import together, unfinished

# Fetched on the way, since each further round trip costs as much as the whole sweep.
_OURS = (
    *(record.NAME, shrunk.NAME, shrunk.TIMEOUT_NOTE, samples.NAME, mig_layouts.NAME),
    *("restarting-nm.json", "holders", "offered-gpus"),
)
# The readings that have no finding of their own when they hang.
_READINGS = {
    "paths": "the paths that the NodeManager's files name",
    "closed": "the directories of the jobs",
    "boot-files": "the files that run at boot",
    "openable": "the devices cgroups of the containers",
}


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
    # The GPUs that the processes of each ended container can open, where that was looked for.
    outlived: Mapping[str, frozenset[int]] = field(default_factory=dict)
    # Why the sample that was to be kept is not.
    samples_trouble: str | None = None
    mig: Mig = field(default_factory=Mig)
    # None unless the Docker runtime is allowed.
    docker: Docker | None = None
    # The key and the path of each mount that Docker is allowed and that does not exist, where that was looked for.
    missing_mounts: tuple[tuple[str, str], ...] = ()
    # What was still being read at its deadline.
    timed_out: tuple[str, ...] = ()


def observe_worker(host: Channel, options: Options, *, with_gpus: bool, keeps_sample: bool = False) -> Worker:
    daemon = find_daemon(
        host, NODEMANAGER, options, also=[GPU_LIST, *(f"{options['state_dir']}/{name}" for name in _OURS)]
    )
    if daemon.process is None:
        kept = _record(daemon, options["state_dir"])
        daemon = replace(daemon, yarn_home=(kept and kept.yarn_home) or daemon.yarn_home)
    missing = daemon.missing_configuration()
    files = None if missing else daemon.files

    sections = _probe(daemon, files, options, with_gpus=with_gpus, keeps_sample=keeps_sample)
    sections |= _of_docker_in_force(daemon, sections)

    docker = read_docker(sections)
    gpus = with_docker_processes(read_snapshot(sections), docker) if with_gpus else None
    evidence, executor_file = with_executor(_evidence(daemon, sections), daemon, sections)
    mig = observe_mig(daemon, files.config if files else None, evidence, gpus, options["state_dir"])
    # Without the GPUs, someone's list of instances cannot be told from a list of cards.
    evidence = replace(evidence, listed_major=mig.listed_major if gpus or mig.lists_instances else None)
    if gpus and mig.lists_instances:
        gpus = with_instances(gpus, mig, _record(daemon, options["state_dir"]))
    return Worker(
        daemon=daemon,
        files=files,
        evidence=evidence,
        startup=predict_start(files, daemon.known_release, evidence)
        if files
        else Startup((missing,) if missing else ()),
        executor_file=executor_file,
        running=running_nodemanager.read_running(daemon, sections, lists_instances=mig.lists_instances),
        orphans=() if daemon.process else tuple(running_nodemanager.open_minors(sections).keys() - {"."}),
        client_files=_client_files(daemon, options.get("client_conf_dir")) if with_gpus else None,
        gpus=gpus,
        samples_trouble=why_unwritten(sections) if keeps_sample else None,
        mig=mig,
        docker=docker,
        timed_out=cut_off(sections, _READINGS),
    )


def _probe(
    daemon: Daemon, files: DaemonFiles | None, options: Options, *, with_gpus: bool, keeps_sample: bool
) -> Sections:
    """Read whatever the daemon's files point at, and the GPUs."""
    # Its files may be broken while it runs; its usual port then serves.
    steps, docker, discovers = running_nodemanager.requests(daemon, files.config if files else None), "", ""
    if files and files.config:
        # The prediction meets the same error, and reports it.
        with suppress(ConfigError):
            steps += _file_steps(daemon, files, files.config, options)
            docker = docker_steps() if allows_docker(files.config) else ""
            discovers, of_discovery = _discovery(daemon, files.config)
            steps += of_discovery
    steps += probe.WITHOUT_DRIVER if with_gpus else ()
    body = together(steps) + docker + discovers
    if with_gpus:
        after_query = "discovery_step" if discovers else "true"
        body += probe.ask_driver(
            nvidia_smi=options["nvidia_smi"], seconds=options["probe_timeout"], after_query=after_query
        )
    elif discovers:
        body += probe.run_nvidia_smi(options["nvidia_smi"], options["probe_timeout"], "discovery_step")
    if discovers:
        body += separately(["description_step\n"])
    if keeps_sample:
        body = keeping_sample(daemon, body, options["state_dir"])
    return _run_to_the_end(daemon, body, steps) if body else {}


def _run_to_the_end(daemon: Daemon, body: str, steps: list[str]) -> Sections:
    """Run shell that has these steps `together`, and then those of them that lost their turn."""
    library = probe.FUNCTIONS + functions("nodemanager")
    sections = daemon.user.run(library + body)
    if left := unfinished(steps, sections):
        sections |= daemon.user.run(library + separately(left))
    return sections


def _of_docker_in_force(daemon: Daemon, sections: Sections) -> Sections:
    """Ask Docker where the running daemon allows it, and its files no longer do."""
    running = running_nodemanager.read_running(daemon, sections)
    is_missed = running and allows_docker(running.settings) and read_docker(sections) is None
    return daemon.user.run(docker_steps()) if is_missed else {}


def _record(daemon: Daemon, state_dir: str) -> record.Record | None:
    path = f"{state_dir}/{record.NAME}"
    try:
        return record.read_record(path, daemon.user.read_file(path))
    except ConfigError:
        # Whoever needs the rest of it meets the same error, and reports it.
        return None


def inspect_files(
    daemon: Daemon, files: DaemonFiles, options: Options, known: Evidence
) -> tuple[Evidence, ExecutorFile | None]:
    """Gather the evidence for files that are not written yet."""
    assert files.config is not None
    steps = _file_steps(daemon, files, files.config, options)
    return with_executor(known, daemon, _run_to_the_end(daemon, together(steps), steps))


def _file_steps(daemon: Daemon, files: DaemonFiles, config: Configuration, options: Options) -> list[str]:
    paths = services.paths_to_inspect(config, daemon.release)
    steps = executor_steps(daemon, files, config, options["executor_cfg"])
    return steps + ([inspection_step("services", *paths)] if paths else [])


def _client_files(daemon: Daemon, chosen: str | None) -> DaemonFiles | None:
    # Under TDP the daemon has conf.nm, and plain conf is the client's.
    directory = chosen or (daemon.conf_dir or "").removesuffix(".nm")
    if directory in ("", daemon.conf_dir):
        return None
    daemon.user.fetch([f"{directory}/{name}" for name in (*SITE_FILES, NODE_RESOURCES)])
    if daemon.user.read_file(f"{directory}/yarn-site.xml") is Absence.MISSING and not chosen:
        return None
    return load_daemon_files(daemon.user.read_file, directory, NODE_RESOURCES, Jvm(), release=daemon.release)


def _discovery(daemon: Daemon, config: Configuration) -> tuple[str, list[str]]:
    """Give the functions that run the discovery program and the steps that look for it, if the daemon would run one."""
    if not (uses_gpu_plugin(config) and discovery.is_automatic(config)):
        return "", []
    release, path = daemon.known_release, discovery.configured_path(config, daemon.cwd)
    accepts_file = all(discovery.accepts_as_file(config, each) for each in ([release] if release else ASSUMED))
    choice = (path or "", str(accepts_file).lower(), *discovery.DEFAULT_PROGRAMS)
    daemon_env = (daemon.process and daemon.process.env) or {}
    variables, can_act = wrapper_variables(daemon), str(daemon.user.can_act).lower()
    exports = command("export", *map("=".join, variables.items())) if variables.get(SWITCH) == "1" else ""
    discover = command("discover", can_act, daemon_env.get("LD_LIBRARY_PATH", ""), exports, *choice)
    return (
        f"discovery_step() {{\n{discover}}}\ndescription_step() {{\n{command('describe_discovery', *choice)}}}\n",
        [inspection_step("discovery", *discovery.paths_to_inspect(path))],
    )


def _evidence(daemon: Daemon, sections: Sections) -> Evidence:
    query = program_run(sections, "query")
    hung = query is not None and query.stdout.status is None
    query_serves = "discovery-is-query" in sections or (hung and "discovery-same-file" in sections)
    obstacle, boot_files = daemon.user.obstacle, sections.get("boot-files")
    if text_of(sections, "stuck") or hung:
        obstacle = "nvidia-smi is stuck"
    elif daemon.user.can_act:
        obstacle = "there was no answer in time"
    return Evidence(
        mounts=daemon.mounts,
        discovery=query if query_serves else program_run(sections, "discovery"),
        noexec_tmpdir=noexec_tmpdir(daemon) if daemon.conf_dir else None,
        discovery_replacer=text_of(sections, "discovery-replacer"),
        boot_files=tuple(boot_files.text.split("\f")) if boot_files and boot_files.status is not None else None,
        open_to_all=running_nodemanager.open_minors(sections).get("."),
        instances_open_to_all=running_nodemanager.open_minors(sections, of_instances=True).get("."),
        obstacle=obstacle,
    )
