"""The kernel's control groups that a lab makes. Each is named after the lab's directory."""

import subprocess
from contextlib import suppress
from pathlib import Path

from ..host import IS_ROOT
from .processes import kill, wait_for


def mounts():
    """(mount point, options) of each cgroup file system. That of version 2 has the one option `unified`."""
    rows = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return [
        (Path(point), options.split(",") if kind == "cgroup" else ["unified"])
        for _, point, kind, options, *_ in rows
        if kind in ("cgroup", "cgroup2") and "rw" in options.split(",")
    ]


def devices_controller(directory):
    """Where the v1 controller is mounted, by us if need be. None without root, or if the kernel refuses."""
    if not IS_ROOT:
        return None
    own = _own_mount(directory)
    # Another lab's mount may go away at any time.
    for point, options in mounts():
        if "devices" in options and point.name != own.name:
            return point
    own.mkdir()
    if subprocess.run(["mount", "-t", "cgroup", "-o", "devices", "cgroup", own], capture_output=True).returncode:
        own.rmdir()
        return None
    return own


def create(mount_point, host):
    group = mount_point / f"{host.root.parent.name}-{host.name}"
    group.mkdir()
    return group


def remove(group):
    wait_for(lambda: _remove(group), f"{group} to empty")


def remove_all(directory):
    """Remove the lab's groups, with any process still in them."""
    for point, _ in mounts():
        for group in point.glob(f"{directory.name}-*"):
            remove(group)
    if _own_mount(directory).is_mount():
        subprocess.run(["umount", "--lazy", _own_mount(directory)], check=True)


def _own_mount(directory):
    return directory / "devices-controller"


def _remove(group):
    with suppress(OSError):
        for members in sorted(group.rglob("cgroup.procs"), key=lambda path: -len(path.parts)):
            # A process of another pid namespace is listed as 0.
            kill({int(pid) for pid in members.read_text().split()} - {0})
            members.parent.rmdir()
    return not group.exists()
