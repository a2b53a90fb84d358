"""Hadoop's jars and our compiled Java, made on demand and kept in a cache."""

import fcntl
import hashlib
import os
import shutil
import stat
import subprocess
from pathlib import Path

from ..requirements import require_program

VERSIONS = ("3.3.6", "3.4.2", "3.5.0")
DEFAULT_VERSION = "3.4.2"

_JDK = "openjdk-17-jdk-headless"
_POM = Path(__file__).with_name("pom.xml")


def java_command(hosts_file):
    """A small JVM that starts quickly, and resolves names from `hosts_file` alone."""
    return [
        os.path.realpath(require_program("java", _JDK)),
        "-Xmx400m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-Djava.net.preferIPv4Stack=true",
        f"-Djdk.net.hosts.file={hosts_file}",
    ]


def write_hosts_file(directory):
    """With no other names, a daemon is known by its address, which every program on the machine can reach."""
    path = Path(directory) / "hosts"
    path.write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    return path


def jars(version, pom=_POM):
    """The directory that holds this release's jars."""

    def fetch(target):
        maven = [require_program("mvn", "maven"), "--batch-mode", "--quiet", "--file", pom]
        options = [f"-Dhadoop.version={version}", f"-DoutputDirectory={target}", "-DincludeScope=runtime"]
        options += ["-Psmoke-test"] if version == DEFAULT_VERSION and pom == _POM else []
        run_build([*maven, "dependency:copy-dependencies", *options])

    return cached(f"hadoop-{version}-{_digest([pom])}", fetch)


def classes(sources, version):
    """The directory that holds these Java files, compiled against this release."""
    libraries = jars(version)

    def compile_into(target):
        run_build([require_program("javac", _JDK), "-proc:none", "-cp", f"{libraries}/*", "-d", target, *sources])

    return cached(f"classes-{version}-{_digest(sources)}", compile_into)


def _cache():
    """Outside the checkout, since the daemons' account may be unable to enter a home directory."""
    path = Path(os.environ.get("GPUFLEET_LAB_CACHE", f"/var/tmp/gpufleet-lab-{os.geteuid()}")).absolute()
    path.mkdir(mode=0o755, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise RuntimeError(f"{path} must be a directory that only you can write; set GPUFLEET_LAB_CACHE to another")
    path.chmod(0o755)
    return path


def cached(name, fill):
    entry = _cache() / name
    if entry.exists():
        return entry
    with open(entry.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            draft = entry.with_name("draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            draft.chmod(0o755)
            fill(draft)
            draft.rename(entry)
    return entry


def run_build(command):
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, umask=0o022)
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{process.stdout}")


def _digest(files):
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:12]
