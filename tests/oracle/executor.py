"""Set-ups of container-executor, and what it answers in each. `python -m tests.oracle.executor` records the answers.

Recording needs root, and a native executor in GPUFLEET_LAB_EXECUTOR.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.lab.controller import scratch_directory
from tests.lab.host import YARN_USER
from tests.lab.setups import GROUP, LCE, NM, Worker
from tests.lab.yarn import cgroups
from tests.lab.yarn.installation import NATIVE_EXECUTOR, install_executor

from . import cases

_CONTAINER = "container_1_0001_01_000001"


@contextmanager
def laid_out(case, directory):
    """A sound worker with a real devices cgroup, and the case's differences from that."""
    worker = Worker(directory)
    worker.local_dir = worker.yarn_directory("var/lib/hadoop-yarn/local")
    worker.set({f"{NM}.local-dirs": worker.local_dir, **case.get("properties", {})})
    (worker.executor.parents[1] / "etc").mkdir()
    (worker.executor.parents[1] / "etc/hadoop").symlink_to(worker.conf_dir)
    cfg = worker.conf_dir / "container-executor.cfg"
    sound = cfg.read_text()
    for old, new in case.get("replace", ()):
        old, new = (text.replace("@ROOT@", str(worker.root)[1:]).replace("@GROUP@", GROUP) for text in (old, new))
        assert old in sound
        cfg.write_bytes(cfg.read_bytes().replace(old.encode(), new.encode()))
    with ExitStack() as stack:
        stack.callback(cgroups.remove_all, directory)
        _make_cgroup(worker, directory)
        if case.get("nosuid"):
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", "nosuid,mode=755", "tmpfs", worker.executor.parent], check=True
            )
            stack.callback(subprocess.run, ["umount", worker.executor.parent], check=True)
            with (worker.root / "proc/mounts").open("a") as mounts:
                mounts.write(f"tmpfs {worker.executor.parent} tmpfs rw,nosuid 0 0\n")
        _install(worker, case, sound)
        yield worker


def _make_cgroup(worker, directory):
    shutil.rmtree(worker.hierarchy.parent)
    worker.hierarchy.parent.symlink_to(cgroups.create(cgroups.devices_controller(directory), worker))
    worker.yarn_directory(worker.hierarchy)
    os.mknod(worker.root / "gpu", 0o20666, os.makedev(195, 0))


def _install(worker, case, sound_cfg):
    if "linked_cfg" in case:
        real = worker.root / "opt/hadoop/bin/container-executor"
        worker.write("opt/hadoop/etc/hadoop/container-executor.cfg", sound_cfg.partition(case["linked_cfg"])[0])
        install_executor(worker, real)
        worker.executor.unlink()
        worker.executor.symlink_to(real)
    else:
        install_executor(worker)
    if case.get("no_new_privileges"):
        worker.unit(NoNewPrivileges="yes")
    places = {"program": worker.executor, "cfg": worker.conf_dir / "container-executor.cfg"}
    for place, owner in case.get("owners", {}).items():
        shutil.chown(places.get(place, worker.root / place), *owner.split(":"))
    for place, mode in case.get("modes", {}).items():
        places.get(place, worker.root / place).chmod(int(mode, 8))


def answers(worker, case):
    """The exit status of each call, and whether the GPU that was to be denied is."""
    as_daemon = ["setpriv", "--reuid", YARN_USER, "--regid", GROUP, "--clear-groups"]
    as_daemon += ["--no-new-privs"] if case.get("no_new_privileges") else []
    user = case.get("properties", {}).get(f"{LCE}.nonsecure-mode.local-user", "nobody")
    cgroup = worker.hierarchy / _CONTAINER
    cgroup.mkdir()

    def status(*arguments):
        # Through a shell, since setpriv keeps root's rights until it has found the program.
        command = [*as_daemon, "sh", "-c", 'exec "$@"', "sh", worker.executor, *arguments]
        return subprocess.run(command, cwd=worker.local_dir, capture_output=True).returncode

    found = {
        "checksetup": status("--checksetup"),
        "list": status(user, "alice", "5", worker.local_dir),
        # No process has this number, so the answer is 9 once the user is accepted.
        "signal": status(user, "alice", "2", "4194305", "0"),
        "gpu_module": status("--module-gpu", "--container_id", _CONTAINER),
        "deny": status("--module-gpu", "--container_id", _CONTAINER, "--excluded_gpus", "0"),
        "mount": status("--mount-cgroups", "yarn", f"devices={worker.root}/nowhere/.."),
    }
    probe = ["sh", "-c", 'echo 0 >"$1/cgroup.procs" && test -r "$2"', "sh", cgroup, worker.root / "gpu"]
    found["is_denied"] = subprocess.run(probe).returncode != 0
    cgroup.rmdir()
    return found


def runs_jobs(answer):
    return answer["is_denied"] and not any(answer[call] for call in ("checksetup", "list", "gpu_module", "deny"))


def main():
    if not NATIVE_EXECUTOR:
        sys.exit("Set GPUFLEET_LAB_EXECUTOR to the path of a native container-executor.")
    recorded = cases.load("executor")
    for case in recorded:
        with scratch_directory() as directory, laid_out(case, directory) as worker:
            case["expected"] = answers(worker, case)
        print(case["name"], case["expected"])
    cases.save("executor", recorded)


if __name__ == "__main__":
    main()
