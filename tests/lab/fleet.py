"""The embedded fleet: a dozen hosts, most of them healthy. `python -m tests.lab.fleet` audits it."""

import subprocess
import sys
from contextlib import contextmanager

from .controller import Controller, scratch_directory, write_inventory
from .gpus import ECC_FAULT, make_gpus
from .hadoop_files import DEVICES, device_list
from .host import Host
from .ssh_server import SshServer


def build_fleet(directory):
    def worker(name, gpus=8, listed=True):
        host = Host(directory, name, gpus)
        host.variables["gpufleet_expected_gpus"] = len(host.gpus)
        return host.configure({DEVICES: device_list(host.gpus)} if listed else {})

    healthy = [worker(f"gpu-0{number}") for number in range(1, 6)]
    healthy.append(worker("gpu-06", make_gpus("gpu-06", 4, minors=[1, 2, 3, 0], model="NVIDIA L40S"), listed=False))

    lost = worker("gpu-07")
    lost.gpus[5].lost = True
    lost.log_xid(5, 79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.")

    ecc = worker("gpu-08")
    ecc.gpus[2].values = ECC_FAULT
    ecc.log_xid(6, 13)

    dead_driver = worker("gpu-09", listed=False)
    dead_driver.driver_fault = "not-loaded"

    malformed = worker("gpu-10", 4).configure({DEVICES: "0,1,2,3"})

    card_gone = worker("gpu-11")
    card_gone.gpus.pop()

    hot = worker("gpu-12")
    hot.gpus[3].values = {"clocks_event_reasons/clocks_event_reason_hw_thermal_slowdown": "Active"}

    no_gpu = worker("cpu-01", 0).configure({"yarn.nodemanager.resource-plugins": None})
    no_gpu.nvidia_smi.unlink()
    no_gpu.banner = "Authorised use only.\n"

    return [host.apply() for host in [*healthy, lost, ecc, dead_driver, malformed, card_gone, hot, no_gpu]]


@contextmanager
def serve_fleet(directory):
    """The inventory of the fleet, while it is being served."""
    hosts = build_fleet(directory)
    with SshServer(directory, hosts) as server:
        yield write_inventory(directory / "inventory.yml", server, nodemanagers=hosts)


def main(arguments):
    with scratch_directory() as directory, serve_fleet(directory) as inventory:
        # Its faults are there on purpose, so they are no reason to fail.
        command = ["ansible-playbook", "-i", inventory, "gpufleet.yarn.audit", "-e", "gpufleet_fail_on=never"]
        status = subprocess.run([*command, *arguments], env=Controller(directory).environment).returncode
    print("This fleet was made up, and it is gone now. To audit your own: make audit INVENTORY=hosts.yml")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
