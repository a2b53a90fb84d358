"""Jobs whose containers hold GPUs until a test releases them."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..hadoop_files import site_xml
from . import settings
from .distribution import classes, jars
from .installation import LOG4J, PROGRAMS
from .processes import is_alive, wait_for

_SOURCES = sorted(Path(__file__).with_name("java").glob("*.java"))


def with_shuffle_service(version):
    """The properties that give a NodeManager one."""
    service = "yarn.nodemanager.aux-services"
    path = f"{classes(_SOURCES, version)}/"
    return {
        service: "idle_shuffle",
        f"{service}.idle_shuffle.class": "IdleShuffle",
        f"{service}.idle_shuffle.classpath": path,
    }


class SubmissionRejected(Exception):
    """The message is the ResourceManager's."""


@dataclass(frozen=True)
class Container:
    id: str
    host: object
    pid: int
    # The GPUs that it could open a moment ago. Without real cgroups, that is all of them.
    minors: tuple
    is_master: bool
    # The same for the capability devices of MIG.
    capabilities: tuple = ()

    def is_alive(self):
        return is_alive(self.pid)


class Client:
    """Has files of its own, which declare the GPU type whatever the hosts' files say."""

    def __init__(self, cluster, java):
        self._cluster = cluster
        self._java = java
        self._conf_dir = cluster.directory / "client"
        self._jobs = cluster.directory / "jobs"
        for directory in (self._conf_dir, self._jobs, cluster.directory / "addresses"):
            directory.mkdir()
        for host in cluster.nodemanagers:
            (cluster.directory / "addresses" / host.address).symlink_to(host.root)
        core, site = settings.core_site(self._jobs), settings.finding_resourcemanagers(cluster.resourcemanagers)
        self._environment = {"PATH": os.defpath}
        if security := cluster.security:
            core, site = core | security.core_site(), site | security.finding_resourcemanagers()
            self._environment |= security.environment
        files = {
            "core-site.xml": site_xml(core),
            "yarn-site.xml": site_xml(site),
            "resource-types.xml": site_xml(settings.resource_types()),
            "log4j.properties": LOG4J,
            "container": (PROGRAMS / "container").read_text(),
        }
        for name, text in files.items():
            (self._conf_dir / name).write_text(text)

    def submit(self, gpus, containers, master_gpus, seconds, on, queue, copies, user=None, name="lab", image=""):
        """The jobs share one directory."""
        directory = Path(tempfile.mkdtemp(prefix="job-", dir=self._jobs))
        directory.chmod(0o1777)
        version = self._cluster.version
        java = [*self._java, "-cp", f"{self._conf_dir}:{classes(_SOURCES, version)}:{jars(version)}/*"]
        task = f"exec sh {self._conf_dir}/container {directory} {seconds}"
        master = " ".join(f"'{word}'" for word in [*java, "Master", directory / "job.properties"])
        description = {
            "directory": directory,
            "queue": queue,
            # In the escapes of a Java properties file.
            "name": json.dumps(name)[1:-1],
            "copies": copies,
            "host": on.address if on else "",
            "seconds": seconds,
            "master.gpus": master_gpus,
            "master.command": f"{task} {master} >{directory}/master.log 2>&1",
            "task.count": containers,
            "task.gpus": gpus,
            "task.command": task,
            "task.image": image,
        }
        (directory / "job.properties").write_text("".join(f"{key}={value}\n" for key, value in description.items()))
        process = subprocess.run(
            [*java, "Submit", directory / "job.properties"],
            env=self._environment | ({"HADOOP_USER_NAME": user} if user else {}),
            capture_output=True,
            text=True,
            timeout=120,
        )
        if process.returncode:
            raise SubmissionRejected(process.stdout.strip() or process.stderr)
        return [Job(self._cluster, name, directory, containers) for name in process.stdout.split()]


class Job:
    def __init__(self, cluster, application_id, directory, task_count):
        self.id = application_id
        self.directory = directory
        self._cluster = cluster
        self._task_count = task_count

    def report(self):
        """The application in the ResourceManager's REST API; empty while none is active, or it has forgotten."""
        return (self._cluster.get(f"apps/{self.id}") or {}).get("app", {})

    def state(self):
        return self.report().get("state")

    def masters_last_lines(self):
        """The end of the master's log, which has the cause of an exit that Hadoop only gives the status of."""
        log = self.directory / "master.log"
        return "\n".join(log.read_text().splitlines()[-120:]) if log.exists() else "the master has not started"

    def master(self):
        """The application master's container, or None before it starts."""
        return next(iter(self.masters()), None)

    def masters(self):
        """Those of all its copies."""
        return [container for container in self._started() if container.is_master]

    def containers(self):
        """The task containers that have started, ended ones too."""
        return [container for container in self._started() if not container.is_master]

    def wait_running(self, containers=None, timeout=90):
        """Wait until the master has registered, and this many tasks (by default all) have started."""
        wanted = self._task_count if containers is None else containers

        def is_running():
            report = self.report()
            if report.get("state") in ("FAILED", "KILLED") or report.get("finalStatus") == "FAILED":
                raise RuntimeError(f"{self.id} ended as {report['finalStatus']}: {report['diagnostics']}")
            return report.get("state") in ("RUNNING", "FINISHED") and len(self.containers()) >= wanted

        wait_for(is_running, f"{self.id} to run {wanted} tasks", timeout)
        return self

    def release(self, container=None):
        """Let one task container end, or the whole job."""
        (self.directory / (f"release-{container.id}" if container else "release")).touch()
        return self

    def wait(self, timeout=90):
        """SUCCEEDED, FAILED or KILLED. A job fails if any of its containers does."""
        wait_for(lambda: self.state() in ("FINISHED", "FAILED", "KILLED"), f"{self.id} to end", timeout)
        return self.report()["finalStatus"]

    def _started(self):
        hosts = {host.address: host for host in self._cluster.nodemanagers}
        for record in sorted(self.directory.glob("container_*")):
            role, address, pid, *words = record.read_text().split()
            minors = tuple(sorted(int(word) for word in words if word.isdecimal()))
            capabilities = tuple(sorted(int(word[3:]) for word in words if word.startswith("cap")))
            yield Container(record.name, hosts[address], int(pid), minors, role == "master", capabilities)
