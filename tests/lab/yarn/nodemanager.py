"""A host that runs a NodeManager."""

import os
import stat

from ..host import IS_ROOT
from . import cgroups
from .daemon import DaemonHost
from .settings import HIERARCHY, NM_WEB_PORT

_NVIDIA_MAJOR = 195
_CONTROL_MINOR = 255


class NodeManagerHost(DaemonHost):
    """The ResourceManager knows it by `address`."""

    role = "nodemanager"
    abbreviation = "nm"

    def __init__(self, directory, name, address, gpus, version, nodes_at_rm):
        super().__init__(directory, name, address, gpus, version)
        self.url = f"http://{address}:{NM_WEB_PORT}"
        self.executor = self.yarn_home / "bin/container-executor"
        self.cgroup_root = self.root / "sys/fs/cgroup"
        self.hierarchy = self.cgroup_root / "devices" / HIERARCHY
        self._nodes_at_rm = nodes_at_rm

    def mount_devices(self, controller):
        """A group of the host's own plays the whole controller, so any hierarchy name is safe to use in it."""
        mount_point = self.hierarchy.parent
        self.cgroup_root.mkdir(parents=True)
        if controller:
            mount_point.symlink_to(cgroups.create(controller, self))
        else:
            mount_point.mkdir()
        self.write("proc/mounts", f"cgroup {mount_point} cgroup rw,nosuid,nodev,noexec,relatime,devices 0 0\n")

    def apply(self):
        super().apply()
        wanted = {f"nvidia{gpu.minor}": gpu.minor for gpu in self.gpus}
        if wanted:
            wanted["nvidiactl"] = _CONTROL_MINOR
        for device in (self.root / "dev").glob("nvidia*"):
            if wanted.pop(device.name, None) is None:
                device.unlink()
        kind = stat.S_IFCHR if IS_ROOT else stat.S_IFREG
        for name, minor in wanted.items():
            os.mknod(self.root / "dev" / name, kind, os.makedev(_NVIDIA_MAJOR, minor))
            os.chmod(self.root / "dev" / name, 0o666)
        return self

    def break_executor(self, broken=True):
        """While broken, the container-executor exits with 24, as the real one does over a bad configuration."""
        flag = self.root / "etc/hadoop/executor-is-broken"
        if broken:
            flag.touch()
        else:
            flag.unlink(missing_ok=True)
        return self

    def get(self, path):
        """The reply to /ws/v1/node/PATH, or None."""
        return self.ask(f"/ws/v1/node/{path}")

    def at_rm(self):
        """This node as the active ResourceManager has it, or None."""
        return self._nodes_at_rm().get(self.name)

    def is_ready(self):
        # The ResourceManager still shows a supervised node as RUNNING while it is down, so ask the log too.
        if "Registered with ResourceManager" not in self.log():
            return False
        node = self.at_rm()
        return node is not None and node.is_live
