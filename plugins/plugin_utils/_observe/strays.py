"""Finds the processes that have a GPU which YARN did not give them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ...module_utils._cluster.applications import CONTAINER, users_text
from ...module_utils._gpu.model import Gpu, Process
from ...module_utils._gpu.processes import working_processes
from ...module_utils._shell import STEP_SECONDS, Sections, command, separately, text_of
from .._hadoop.files import ConfigError
from .._records.node import NAME as RECORD
from .._records.node import NO_MARKS, Marks, read_record
from .channel import functions
from .docker import containers_step
from .executor import open_gpus_steps
from .gpu_holders import assigned_to, assigns_gpus, saved_holdings
from .nodemanager import Worker
from .running_nodemanager import RunningNodeManager, read_running, requests

_MOST_PROCESSES = 64
_DOCKER_ID = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Stray:
    pid: int | None
    program: str | None
    user: str | None = None
    # The container that it belongs to, which has ended or was given other GPUs.
    container: str | None = None
    # Why it may be YARN's after all. Nothing is done about such a one.
    doubt: str | None = None

    def __str__(self) -> str:
        whose = (f" of {self.user}" if self.user else "") + (f" in {self.container}" if self.container else "")
        return f"{self.pid} ({self.program or 'no name'}){whose}" + (f" [{self.doubt}]" if self.doubt else "")


# By UUID. None where a GPU has processes, and it cannot be told whose they are.
Strays = Mapping[str, tuple[Stray, ...] | None]


def find_strays(worker: Worker, state_dir: str) -> Strays:
    """Judge each GPU's processes. Only a node with a suspect gets a second look, which rules out races."""
    assert worker.gpus is not None
    gpus = {gpu.uuid: gpu for gpu in worker.gpus.gpus if gpu.uuid and gpu.values}
    running, config = worker.running, worker.files.config if worker.files else None
    # Only where every container has a cgroup does a process without one stand out.
    if not (config and running and assigns_gpus(running)) or None in (running.containers, worker.evidence.open_to_all):
        return {uuid: None if working_processes(gpu) else () for uuid, gpu in gpus.items()}
    judge = _Judge(worker, running, state_dir)
    suspects = {uuid: judge.suspects(gpu) for uuid, gpu in gpus.items()}
    pids = sorted({each.pid for found in suspects.values() for each in found or () if each.pid is not None})
    sections: Sections = {}
    if pids:
        steps = (
            command("bounded", STEP_SECONDS, "section", "busy", "busy_cards", state_dir),
            command("bounded", STEP_SECONDS, "describe_gpu_processes", *pids[:_MOST_PROCESSES]),
            separately(requests(worker.daemon, config) + open_gpus_steps(worker.daemon, config)),
            containers_step() if worker.docker else "",
        )
        scripts = functions("nodemanager") + functions("operations") + functions("strays")
        sections = worker.daemon.user.run(scripts + "".join(steps))
        judge.looks += filter(None, [read_running(worker.daemon, sections, lists_instances=worker.mig.lists_instances)])
    tested = text_of(sections, "busy").split()
    return {
        uuid: None if found is None or uuid in tested else judge.strays(gpus[uuid], found, sections)
        for uuid, found in suspects.items()
    }


class _Judge:
    def __init__(self, worker: Worker, running: RunningNodeManager, state_dir: str) -> None:
        # Containers start and end while a node is read. What any look allows is allowed.
        self.running, self.looks = running, [running]
        self.saved, self.marks = saved_holdings(worker.daemon, state_dir), _marks(worker, state_dir)

    def suspects(self, gpu: Gpu) -> list[Process] | None:
        running, processes = self.running, working_processes(gpu)
        holders = assigned_to(running, self.saved, gpu)
        # A holder whose processes were not found may be in Docker, outside YARN's cgroup.
        may_hold = {name for name, _ in running.assigned or ()} if holders is None else set(holders)
        suspects = [each for each in processes if not self._may_have(each.container, gpu)]
        if may_hold - running.openable.keys() and any(each.container is None for each in suspects):
            return [each for each in suspects if each.container] or None
        # A reserved GPU is there for work outside YARN.
        is_yarns = self._is_listed(gpu) or self.marks.bars(gpu.uuid)
        return [each for each in suspects if is_yarns or each.container]

    def strays(self, gpu: Gpu, suspects: list[Process], sections: Sections) -> tuple[Stray, ...]:
        return tuple(filter(None, (self._stray(gpu, each, sections) for each in suspects[:_MOST_PROCESSES])))

    def _stray(self, gpu: Gpu, process: Process, sections: Sections) -> Stray | None:
        pid, container, doubt = process.pid, process.container, None
        cgroups, docker = text_of(sections, f"cgroup {pid}"), sections.get(f"docker {pid}")
        docker_name = docker.text.strip().lstrip("/") if docker and docker.status == 0 else ""
        if f"cgroup {pid}" not in sections and f"gone {pid}" not in sections:
            doubt = "there was no time to look at it"
        elif f"gone {pid}" in sections:
            if not self._is_listed(gpu):
                # As a test of ours that has just ended.
                return None
            doubt = "it was not found in /proc, and may have ended"
        elif match := CONTAINER.search(cgroups) or CONTAINER.fullmatch(docker_name):
            container = match[0]
        elif _DOCKER_ID.search(cgroups) and not docker_name:
            doubt = "Docker did not name its container, which may be YARN's"
        if self._may_have(container, gpu):
            return None
        if container and self.looks[-1].containers is None:
            doubt = doubt or "the NodeManager did not answer a second time"
        # Without Kerberos every container runs under one account.
        users = [look.users.get(container or "") for look in self.looks] + [text_of(sections, f"user {pid}")]
        return Stray(pid, users_text(process.name), users_text(next(filter(None, users), None)), container, doubt)

    def _may_have(self, container: str | None, gpu: Gpu) -> bool:
        holders = (
            assigned_to(look, self.saved, gpu) for look in self.looks if container in (look.live_containers or ())
        )
        return any(each is None or container in each for each in holders)

    def _is_listed(self, gpu: Gpu) -> bool:
        return self.running.devices is None or gpu.is_among({device.minor for device in self.running.devices})


def _marks(worker: Worker, state_dir: str) -> Marks:
    path = f"{state_dir}/{RECORD}"
    # Whoever needs the rest of it meets the same error, and reports it.
    with suppress(ConfigError):
        if record := read_record(path, worker.daemon.user.read_file(path)):
            return record.marks
    return NO_MARKS
