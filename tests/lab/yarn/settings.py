"""The configuration that the lab's daemons and clients start with."""

import grp

from ..hadoop_files import DEVICES, DISCOVERY, PLUGINS, device_list
from .installation import YARN_ACCOUNT

GPU = "yarn.io/gpu"
NM = "yarn.nodemanager"
RM = "yarn.resourcemanager"
LCE = f"{NM}.linux-container-executor"
HIERARCHY = "hadoop-yarn"
NM_PORT = 8041
NM_WEB_PORT = 8042
RM_WEB_PORT = 8088
YARN_GROUP = grp.getgrgid(YARN_ACCOUNT.pw_gid).gr_name

_RM_PACKAGE = "org.apache.hadoop.yarn.server.resourcemanager"
ZOOKEEPER_STORE = {f"{RM}.store.class": f"{_RM_PACKAGE}.recovery.ZKRMStateStore", f"{RM}.fs.state-store.uri": None}

# The lab's HDFS has no Kerberos, and sees its DataNode's calls come from 127.0.0.1.
HDFS_CLIENT = {"ipc.client.fallback-to-simple-auth-allowed": "true", "dfs.client.use.datanode.hostname": "true"}

FAIR_ALLOCATIONS = """\
<?xml version="1.0"?>
<allocations>
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <queueMaxAMShareDefault>-1.0</queueMaxAMShareDefault>
  <queue name="default"/>
  <queuePlacementPolicy>
    <rule name="specified"/>
    <rule name="default"/>
  </queuePlacementPolicy>
</allocations>
"""


def core_site(temporary_dir):
    return {
        "hadoop.tmp.dir": temporary_dir,
        "ipc.client.connect.retry.interval": 100,
        "ipc.client.connect.max.retries": 2,
    }


def resource_types(largest_node=None):
    return {"yarn.resource-types": GPU, f"yarn.resource-types.{GPU}.maximum-allocation": largest_node}


def finding_resourcemanagers(hosts):
    """What every daemon and client needs to reach the ResourceManagers, soon after each comes back."""
    retries = {
        f"{RM}.connect.retry-interval.ms": 250,
        "yarn.client.nodemanager-connect.retry-interval-ms": 250,
    }
    if len(hosts) == 1:
        return {f"{RM}.hostname": hosts[0].address} | retries
    settings = {
        f"{RM}.ha.enabled": "true",
        f"{RM}.ha.automatic-failover.enabled": "false",
        f"{RM}.cluster-id": "lab",
        f"{RM}.ha.rm-ids": ",".join(host.name for host in hosts),
    }
    for host in hosts:
        settings[f"{RM}.hostname.{host.name}"] = host.address
        settings[f"{RM}.webapp.address.{host.name}"] = f"{host.address}:{RM_WEB_PORT}"
        settings[f"{RM}.webapp.https.address.{host.name}"] = f"{host.address}:8090"
    return settings | retries


def automatic_failover(zookeeper):
    return {f"{RM}.ha.automatic-failover.enabled": "true", "hadoop.zk.address": zookeeper}


def resourcemanager(host, scheduler, highly_available, state_store):
    settings = {
        # Every address is local here, so the daemon cannot tell by itself which one it is.
        f"{RM}.ha.id": host.name if highly_available else None,
        f"{RM}.nodes.exclude-path": host.exclude_file,
        f"{RM}.nodemanagers.heartbeat-interval-ms": 200,
        f"{RM}.decommissioning-nodes-watcher.poll-interval-secs": 1,
        f"{RM}.work-preserving-recovery.scheduling-wait-ms": 1000,
        "yarn.scheduler.minimum-allocation-mb": 128,
    }
    if scheduler == "fair":
        settings[f"{RM}.scheduler.class"] = f"{_RM_PACKAGE}.scheduler.fair.FairScheduler"
        settings["yarn.scheduler.fair.allocation.file"] = host.conf_dir / "fair-scheduler.xml"
        settings["yarn.resource-types.memory-mb.increment-allocation"] = 128
    if state_store:
        settings[f"{RM}.recovery.enabled"] = "true"
        settings[f"{RM}.store.class"] = f"{_RM_PACKAGE}.recovery.FileSystemRMStateStore"
        settings[f"{RM}.fs.state-store.uri"] = state_store.as_uri()
    return settings


def capacity_scheduler(gpu_settings):
    calculator = "Dominant" if gpu_settings else "Default"
    settings = {
        "resource-calculator": f"org.apache.hadoop.yarn.util.resource.{calculator}ResourceCalculator",
        "maximum-am-resource-percent": 1,
        "node-locality-delay": 0,
        "root.queues": "default",
        "root.default.capacity": 100,
    }
    return {f"yarn.scheduler.capacity.{name}": value for name, value in settings.items()}


def stock_nodemanager(host):
    """No GPUs, the default executor, no recovery, and a new port at each start."""
    return {
        f"{NM}.hostname": host.address,
        f"{NM}.local-dirs": host.data_dir / "local",
        f"{NM}.log-dirs": host.log_dir / "containers",
        # A NodeManager that has logs yet to delete takes 10 s longer to stop.
        f"{NM}.log.retain-seconds": 0,
        f"{NM}.resource.memory-mb": 8192,
        f"{NM}.resource.cpu-vcores": 16,
        f"{NM}.pmem-check-enabled": "false",
        f"{NM}.vmem-check-enabled": "false",
        f"{NM}.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    }


def correct_nodemanager(host):
    """Over the stock settings: isolation, restarts that keep containers, and the host's GPUs if it has any."""
    settings = {
        f"{NM}.address": f"{host.address}:{NM_PORT}",
        f"{NM}.recovery.enabled": "true",
        f"{NM}.recovery.supervised": "true",
        f"{NM}.recovery.dir": host.data_dir / "recovery",
        f"{NM}.container-executor.class": "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
        f"{LCE}.path": host.executor,
        f"{LCE}.group": YARN_GROUP,
        f"{LCE}.cgroups.mount-path": host.cgroup_root,
        f"{LCE}.cgroups.hierarchy": f"/{HIERARCHY}",
    }
    if host.gpus:
        settings |= {PLUGINS: GPU, DEVICES: device_list(host.gpus), DISCOVERY: host.bin}
    return settings


def executor_cfg(host, gpu_settings):
    text = f"{LCE}.group={YARN_GROUP}\nbanned.users=hdfs,yarn,mapred,bin\nmin.user.id=1000\n"
    if gpu_settings:
        text += f"\n[gpu]\nmodule.enabled=true\n\n[cgroups]\nroot={host.cgroup_root}\nyarn-hierarchy={HIERARCHY}\n"
    return text
