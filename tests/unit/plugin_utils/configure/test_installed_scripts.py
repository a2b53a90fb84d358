"""The boot script and the health script, run as a host would run them."""

import re
import shutil
import subprocess
import threading

import pytest

from tests.lab import local
from tests.lab.clock import stepped_date
from tests.lab.gpus import make_gpus
from tests.lab.hadoop_files import DEVICES
from tests.lab.host import IS_ROOT, YARN_USER
from tests.lab.requirements import require_root
from tests.lab.setups import NM, Worker

HEALTH = f"{NM}.health-checker"


@pytest.fixture
def worker(directory):
    host = Worker(directory)
    host.state = host.root / "var/lib/gpufleet"
    yield host
    host.release()


def install(host, **options):
    assert not local.configure(host, **{"driver_wait": 2} | options).get("failed")


def run_boot_script(host):
    subprocess.run([host.state / "bin/boot"], check=True, capture_output=True, timeout=60, env=host.environment)
    return local.read_config(host, keys=[DEVICES])["values"][DEVICES]


def boot(host):
    host.apply().write(
        "proc/sys/kernel/random/boot_id", (host.root / "proc/sys/kernel/random/boot_id").read_text() + "+"
    )
    return run_boot_script(host)


def test_the_list_follows_the_uuids_when_cards_are_renumbered(worker):
    install(worker, reserved_gpus=["0"])
    worker.gpus.reverse()
    for gpu, minor in zip(worker.gpus, [2, 0, 3, 1], strict=True):
        gpu.minor = minor

    assert run_boot_script(worker.apply()) == "1:1,2:2,3:3"
    assert boot(worker) == "0:2,1:0,2:3"


def test_a_reservation_by_index_outlasts_a_broken_driver(worker):
    install(worker, reserved_gpus=["0"])
    worker.driver_fault = "mismatch"
    install(worker.apply(), reserved_gpus=["0"])
    worker.driver_fault = None

    assert boot(worker) == "1:1,2:2,3:3"


def test_a_lost_or_unknown_card_is_not_offered(worker):
    install(worker)
    worker.gpus[1].lost = True
    worker.gpus[3].uuid = make_gpus("other", 1)[0].uuid

    assert boot(worker) == "0:0,2:2"


@pytest.mark.parametrize("trouble", ["no driver", "hung"])
def test_without_a_driver_the_nodemanager_starts_with_no_gpus(worker, trouble):
    install(worker)
    worker.driver_fault = "not-loaded"
    if trouble == "hung":
        worker.hang()

    assert boot(worker) == ","
    manager = local.nodemanager_facts(worker)
    assert (manager["will_start"], manager["gpus_offered"]) == (True, 0)


def test_a_late_driver_is_waited_for_though_the_clock_is_set_meanwhile(worker):
    install(worker, driver_wait=60)
    worker.driver_fault = "not-loaded"

    def load_driver():
        worker.driver_fault = None
        worker.apply()

    threading.Timer(0.7, worker.write, [worker.bin / "date", stepped_date(3600), 0o755]).start()
    threading.Timer(3, load_driver).start()

    assert boot(worker) == "0:0,1:1,2:2,3:3"


def test_the_hierarchy_is_made_for_the_yarn_user_alone(worker):
    install(worker)
    shutil.rmtree(worker.hierarchy)

    boot(worker)

    assert (worker.hierarchy.owner(), worker.hierarchy.stat().st_mode & 0o777) == (YARN_USER, 0o755)


def test_a_host_with_cgroup_v2_alone_gets_a_devices_controller(worker):
    require_root("to mount a cgroup")
    name = worker.root.parent.name
    worker.write("proc/mounts", "cgroup2 /sys/fs/cgroup cgroup2 rw 0 0\n")
    worker.set({f"{NM}.linux-container-executor.cgroups.hierarchy": name})
    controller = worker.root / "run/gpufleet/cgroup/devices"
    try:
        install(worker, nm_stop_command="false", nm_start_command="false")

        assert (controller / name / "devices.deny").exists()
        assert (local.nodemanager_facts(worker)["will_start"], (controller / name).owner()) == (True, YARN_USER)
    finally:
        subprocess.run(["rmdir", controller / name])
        subprocess.run(["umount", controller])


def test_the_boot_script_waits_for_its_user_and_fails_if_it_never_resolves(worker):
    install(worker)
    shutil.rmtree(worker.hierarchy)
    unresolved = worker.write(worker.bin / "id", '#!/bin/sh\n[ $# != 2 ] && exec /usr/bin/id "$@"\n', 0o755)

    with pytest.raises(subprocess.CalledProcessError) as failure:
        boot(worker)
    assert b"does not know the user" in failure.value.stderr

    threading.Timer(0.5, unresolved.unlink).start()
    boot(worker)
    assert worker.hierarchy.owner() == YARN_USER


def test_our_units_wait_for_the_directory_service(worker):
    worker.unit(KillMode="process")

    units = [change.after for change in local.plan_worker(worker).changes if b"[Unit]" in (change.after or b"")]

    assert [bool(re.search(rb"^After=.*nss-user-lookup.target", unit, re.MULTILINE)) for unit in units] == [True] * 2


def health(host):
    process = subprocess.run(
        [host.state / "bin/health"],
        capture_output=True,
        text=True,
        env=host.environment,
        user=YARN_USER if IS_ROOT else None,
    )
    assert process.returncode == 0
    return [line for line in process.stdout.splitlines() if line.startswith("ERROR")]


@pytest.mark.parametrize(
    ("script", "errors"),
    [
        ('echo "ERROR $2"', ["ERROR $(id) b"]),
        ("echo fine", []),
        ("echo ERROR ignored; exit 1", []),
        ("exit 124", []),
        ("sleep 30", ["ERROR Node health script timed out"]),
    ],
)
def test_the_sites_script_means_what_it_meant(worker, script, errors):
    path = worker.write("opt/site check", f"#!/bin/sh\n{script}\n", 0o755)
    worker.set({f"{HEALTH}.script.path": path, f"{HEALTH}.script.opts": "a,$(id) b", f"{HEALTH}.timeout-ms": 1000})
    install(worker)

    assert health(worker) == errors


def test_a_step_of_the_clock_under_the_sites_script_is_no_timeout(worker):
    date = worker.write(worker.bin / "date", stepped_date(0), 0o777)
    later = worker.write("opt/later", stepped_date(3600))
    worker.set({f"{HEALTH}.script.path": worker.write("opt/check", f"#!/bin/sh\ncat {later} >{date}\n", 0o755)})
    install(worker)

    assert (health(worker), date.read_text()) == ([], later.read_text())


def test_the_sites_script_keeps_its_own_interval_and_only_the_first_usable_one_runs(worker):
    runs = worker.write("runs", "", 0o666)
    paths = {
        name: worker.write(f"opt/{name}", f"#!/bin/sh\necho {name} >>{runs}; echo ERROR {name}\n", 0o755)
        for name in "abc"
    }
    paths["a"].unlink()
    worker.set({f"{HEALTH}.scripts": "a,b,c"} | {f"{HEALTH}.{name}.path": path for name, path in paths.items()})
    install(worker)

    assert [health(worker), health(worker), runs.read_text()] == [["ERROR b"], ["ERROR b"], "b\n"]


def test_a_mark_makes_the_node_unhealthy(worker):
    install(worker)
    assert health(worker) == []

    worker.write(worker.state / "unhealthy", "fan\nbroken")
    assert health(worker) == ["ERROR fan broken"]
