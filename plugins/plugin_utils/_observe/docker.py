"""Observes Docker on a worker that allows it: its daemon, and the GPUs of YARN's containers in it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ...module_utils._cluster.applications import CONTAINER
from ...module_utils._cluster.http import text
from ...module_utils._gpu.model import integer
from ...module_utils._gpu.snapshot import GpuSnapshot
from ...module_utils._shell import STEP_SECONDS, Sections, command, excerpt, text_of
from .._hadoop.configuration import Configuration
from .._hadoop.docker import NVIDIA, cgroup_parent_setting
from .channel import functions


@dataclass(frozen=True)
class Engine:
    """What Docker's daemon says of itself."""

    cgroup_driver: str
    default_runtime: str
    runtimes: frozenset[str]

    @property
    def missing_runtime(self) -> str | None:
        return None if NVIDIA in self.runtimes else f"Docker has no runtime named {NVIDIA}"

    def refused_parent(self, config: Configuration) -> str | None:
        if self.cgroup_driver == "systemd" and (name := cgroup_parent_setting(config)):
            return f"with {name} YARN passes a parent cgroup, which Docker's systemd cgroup driver refuses"
        return None


@dataclass(frozen=True)
class DockerContainer:
    """One of YARN's that runs. GPUs are known by their minors."""

    pids: frozenset[int]
    # Those that have a device file in it; None if it cannot be looked into.
    files: frozenset[int] | None
    # Those that its devices cgroup lets it open; None under cgroup v2.
    opens: frozenset[int] | None

    @property
    def holds(self) -> frozenset[int]:
        return (self.files or frozenset()) | (self.opens or frozenset())

    @property
    def usable(self) -> frozenset[int]:
        return self.holds if self.opens is None else self.opens


@dataclass(frozen=True)
class Docker:
    # The reason instead, if it does not answer.
    engine: Engine | str
    # By YARN's id.
    containers: Mapping[str, DockerContainer]
    # Why further containers may run, and hold any GPU.
    trouble: str | None
    # The path of its command-line client.
    program: str | None

    @property
    def opens(self) -> frozenset[int]:
        """The minors that some container's devices cgroup leaves open."""
        return frozenset(minor for each in self.containers.values() for minor in each.opens or ())

    def why_no_gpus(self, config: Configuration) -> str | None:
        """Say why it would start no container with a GPU for a NodeManager with these settings."""
        if isinstance(self.engine, str):
            return f"Docker does not answer: {self.engine}"
        return self.engine.missing_runtime or self.engine.refused_parent(config)


def docker_functions() -> str:
    """Give docker.sh and holders.sh, with what they need."""
    return "".join(map(functions, ("operations", "nodemanager", "holders", "docker")))


def containers_step() -> str:
    """Give the shell that finds YARN's containers in Docker. `open_minors` reads which GPUs they hold."""
    return docker_functions() + command("bounded", STEP_SECONDS, "report_docker")


def docker_steps() -> str:
    """Give the shell that gathers all of it. `read_docker` reads the answer."""
    info = command("bounded", STEP_SECONDS, "section", "docker-info", "ask_docker", "info", "--format", "{{json .}}")
    return containers_step() + info + "section docker-program roots_program docker\n"


def read_docker(sections: Sections) -> Docker | None:
    """Give None if Docker was not asked."""
    if "docker-program" not in sections:
        return None

    def numbers(name: str) -> frozenset[int] | None:
        words = text_of(sections, name).split()
        return frozenset(each for each in map(integer, words) if each is not None) if name in sections else None

    names = (name.removeprefix("docker-processes ") for name in sections if name.startswith("docker-processes "))
    containers = {
        name: DockerContainer(
            numbers(f"docker-processes {name}") or frozenset(),
            numbers(f"docker-files {name}"),
            numbers(f"docker-opens {name}"),
        )
        for name in filter(CONTAINER.fullmatch, names)
    }
    is_whole = "docker-trouble" in sections
    trouble = text_of(sections, "docker-trouble") if is_whole else "Docker's containers could not be read in time"
    program = text_of(sections, "docker-program").strip()
    return Docker(read_engine(text_of(sections, "docker-info")), containers, excerpt(trouble) or None, program or None)


def read_engine(output: str) -> Engine | str:
    """Read `docker info`. Some clients exit with 0 when the daemon is down, and print empty values."""
    lines = [line for line in output.split("\n") if line.strip()]
    for line in (line for line in lines if line.startswith("{")):
        with suppress(ValueError, RecursionError):
            info = json.loads(line)
            driver, runtimes, errors = text(info, "CgroupDriver"), info.get("Runtimes"), info.get("ServerErrors")
            if driver and isinstance(runtimes, dict):
                return Engine(driver, text(info, "DefaultRuntime") or "", frozenset(runtimes))
            if errors and isinstance(errors, list):
                return excerpt(str(errors[0]))
    others = [line for line in lines if not line.startswith("{")]
    return excerpt(others[-1]) if others else "docker info does not name its cgroup driver and runtimes"


def with_docker_processes(snapshot: GpuSnapshot, docker: Docker | None) -> GpuSnapshot:
    """Name the container of each process that runs in Docker, whose cgroup's path does not."""
    names = {pid: name for name, each in docker.containers.items() for pid in each.pids} if docker else {}
    gpus = (
        replace(
            gpu,
            processes=tuple(
                replace(each, container=each.container or names.get(each.pid or -1)) for each in gpu.processes
            ),
        )
        for gpu in snapshot.gpus
    )
    return replace(snapshot, gpus=tuple(gpus)) if names else snapshot
