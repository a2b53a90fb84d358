"""Correct files for a worker and a ResourceManager whose daemons do not run, and ways to change them."""

import grp
import pwd
import shutil
import xml.etree.ElementTree as ET
from types import MappingProxyType

from .hadoop_files import DEVICES, device_list, site_xml
from .host import IS_ROOT, YARN_USER, Host

NM = "yarn.nodemanager"
LCE = f"{NM}.linux-container-executor"
LINUX_EXECUTOR = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"
CAPACITY = "yarn.scheduler.capacity"
DOMINANT = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
GROUP = grp.getgrgid(pwd.getpwnam(YARN_USER).pw_gid).gr_name
# No valid address, so that nothing is asked.
NO_RESOURCEMANAGER = {"yarn.resourcemanager.hostname": "-/-"}


class SetUpHost(Host):
    def set(self, properties, file="yarn-site.xml"):
        """A value of None removes a property."""
        path = self.conf_dir / file
        old = (
            {item.findtext("name"): item.findtext("value") for item in ET.parse(path).getroot()}
            if path.exists()
            else {}
        )
        self.write(path, site_xml(old | properties))

    def edit(self, file, old, new):
        text = (self.conf_dir / file).read_text()
        assert old in text
        self.write(self.conf_dir / file, text.replace(old, new))

    def yarn_directory(self, path):
        (self.root / path).mkdir(parents=True, exist_ok=True)
        shutil.chown(self.root / path, YARN_USER)
        return self.root / path


class Worker(SetUpHost):
    """Isolates its GPUs. Its executor is a script that only passes --checksetup."""

    def __init__(self, directory, name="gpu-01", gpus=4):
        super().__init__(directory, name, gpus)
        self.executor = self.root / "usr/lib/hadoop-yarn/bin/container-executor"
        self.cgroup_root = self.root / "sys/fs/cgroup"
        self.hierarchy = self.yarn_directory(self.cgroup_root / "devices/yarn")
        self.install_executor()
        self.write("etc/tmpfiles.d/yarn.conf", f"d {self.hierarchy} 0755 {YARN_USER}\n")
        self.write("proc/mounts", f"cgroup {self.hierarchy.parent} cgroup rw,devices 0 0\n")
        self.write(
            self.conf_dir / "container-executor.cfg",
            f"{LCE}.group={GROUP}\n[gpu]\nmodule.enabled=true\n[cgroups]\nroot={self.cgroup_root}\nyarn-hierarchy=yarn\n",
        )
        self.configure(
            {
                DEVICES: device_list(self.gpus),
                f"{NM}.container-executor.class": LINUX_EXECUTOR,
                f"{LCE}.path": self.executor,
                f"{LCE}.group": GROUP,
                f"{LCE}.cgroups.mount-path": self.cgroup_root,
                f"{LCE}.cgroups.hierarchy": "/yarn",
                f"{NM}.address": "0.0.0.0:8041",
                **NO_RESOURCEMANAGER,
                f"{NM}.recovery.enabled": "true",
                f"{NM}.recovery.supervised": "true",
                f"{NM}.recovery.dir": self.yarn_directory("var/lib/hadoop-yarn") / "recovery",
            }
        )
        self.variables |= {
            "gpufleet_isolation": True,
            "gpufleet_allow_executor_change": True,
            "gpufleet_expected_gpus": len(self.gpus),
        }
        if not IS_ROOT:
            self.variables["gpufleet_disabled_rules"] = ["executor-permissions"]

    def install_executor(self, status=0, mode=0o6050):
        self.write(self.executor, f"#!/bin/sh\nexit {status}\n")
        shutil.chown(self.executor, group=GROUP)
        self.executor.chmod(mode if IS_ROOT else mode | 0o500)

    def cfg(self, old, new):
        self.edit("container-executor.cfg", old, new)

    def unit(self, **properties):
        """What `systemctl show` says of a stopped unit."""
        lines = "".join(
            f"{name}={value}\n" for name, value in {"Id": "nm.service", "LoadState": "loaded", **properties}.items()
        )
        self.write(self.bin / "systemctl", f"#!/bin/sh\ncat <<'.'\n{lines}.\n", 0o755)


class Master(SetUpHost):
    RECOVERY = MappingProxyType(
        {
            "yarn.resourcemanager.recovery.enabled": "true",
            "yarn.resourcemanager.fs.state-store.uri": "hdfs://nn/rmstore",
        }
    )

    def __init__(self, directory, name="rm1"):
        super().__init__(directory, name, 0)
        self.exclude_file = self.write(self.conf_dir / "yarn.exclude", "")
        self.set({"yarn.resourcemanager.nodes.exclude-path": self.exclude_file, **NO_RESOURCEMANAGER})
        self.set(self.RECOVERY)
        self.set({"yarn.resource-types": "yarn.io/gpu"}, "resource-types.xml")
        self.queues({"resource-calculator": DOMINANT, "root.queues": "default", "root.default.capacity": 100})

    def queues(self, properties):
        self.set({f"{CAPACITY}.{name}": value for name, value in properties.items()}, "capacity-scheduler.xml")
