"""Steps share a deadline, and one that hangs costs no other its reading."""

import os
import subprocess

import pytest

from plugins.module_utils import _shell
from plugins.module_utils._shell import Section
from plugins.plugin_utils._observe import steps
from tests.benchmarks import processes
from tests.lab import local
from tests.lab.host import YARN_USER
from tests.lab.look_alike import look_alike
from tests.lab.requirements import require_program, require_root
from tests.lab.setups import Worker

STEPS = ("first\n", "second\n", "third\n")


@pytest.mark.parametrize(
    ("starts", "left"),
    [
        ([], STEPS),
        (["10.00"], STEPS[1:]),
        (["10.00", "11.50"], STEPS[2:]),
        (["10.00", "29.00"], STEPS[1:]),
        (["10.00", "10.10", "10.20"], ()),
    ],
    ids=["none began", "the first hung", "the second hung", "the second began late", "the last hung"],
)
def test_a_step_is_run_again_unless_it_has_had_its_time(starts, left):
    sections = {f"turn step_{number}": Section(time.encode(), 0) for number, time in enumerate(starts)}

    assert steps.unfinished(STEPS, sections) == left


@pytest.mark.long
def test_a_hung_executor_is_asked_once_and_costs_no_later_reading(directory, short_deadline):
    worker = Worker(directory)
    worker.log_xid(1, 48)
    calls = worker.write("calls", "", 0o666)
    mode = worker.executor.stat().st_mode & 0o7777
    worker.executor.write_text(f'#!/bin/sh\necho "$1" >>{calls}\n[ "$1" != --checksetup ] || exec sleep 6\n')
    worker.executor.chmod(mode)
    shell = local.shell_of(worker)

    entry = local.audit(worker, shell)

    assert calls.read_text().split() == ["--checksetup", "nobody", "--module-gpu"]
    assert ([gpu["verdict"] for gpu in entry["gpus"]], shell.round_trips) == (["ok", "failed", "ok", "ok"], 3)
    assert entry["nodemanager"]["will_start"] is None


def hang_on(path):
    """Reading it blocks for some seconds, as a dying card's or a dead mount's file does for ever."""
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    subprocess.Popen(["sh", "-c", 'sleep 8; exec 3<>"$0"; rm "$0"', path])


@pytest.fixture
def short_deadline(monkeypatch):
    monkeypatch.setattr(steps, "STEP_SECONDS", 3)
    monkeypatch.setattr(_shell, "STEP_SECONDS", 3)


def test_a_hung_bus_is_reported_and_hides_no_xid(directory, short_deadline):
    worker = Worker(directory)
    worker.log_xid(1, 48)
    hang_on(worker.root / "sys/bus/pci/devices" / worker.gpus[1].bus_id / "config")

    entry = local.audit(worker)

    assert [gpu["verdict"] for gpu in entry["gpus"]] == ["ok", "failed", "ok", "ok"]
    assert [(each["name"], "the PCI bus" in each["message"]) for each in entry["signals"]] == [
        ("reading-timeout", True)
    ]


@pytest.mark.long
def test_a_hung_kernel_log_leaves_the_health_unknown_and_is_not_blamed_on_privileges(directory, short_deadline):
    worker = Worker(directory)
    worker.write("usr/bin/dd", "#!/bin/sh\nexec sleep 8\n", 0o755)
    shell = local.LocalShell(worker.root, environment={"PATH": f"{worker.root}/usr/bin:{os.environ['PATH']}"})

    entry = local.audit(worker, shell)

    assert (entry["verdict"], [each["name"] for each in entry["signals"]]) == ("unknown", ["reading-timeout"])


@pytest.mark.long
@pytest.mark.parametrize("read", [local.audit, local.gpu_facts])
def test_a_hung_kernel_log_hides_no_card_that_only_the_bus_shows(directory, short_deadline, read):
    worker = Worker(directory)
    for name, content in {"vendor": "0x10de\n", "class": "0x030200\n", "config": b"\xff" * 64}.items():
        worker.write(f"sys/bus/pci/devices/0000:fe:00.0/{name}", content)
    worker.write("usr/bin/dd", "#!/bin/sh\nexec sleep 8\n", 0o755)
    shell = local.LocalShell(worker.root, environment={"PATH": f"{worker.root}/usr/bin:{os.environ['PATH']}"})

    assert [gpu["verdict"] for gpu in read(worker, shell)["gpus"]] == ["ok", "ok", "ok", "ok", "failed"]


def test_a_hung_file_is_a_warning(directory, short_deadline):
    worker = Worker(directory)
    hang_on(worker.write("etc/crontab", ""))

    assert local.rules_of(local.audit(worker)) == ["check-timed-out"]


@pytest.mark.long
@pytest.mark.parametrize("call", ["nobody", "--module-gpu"])
def test_an_executor_that_hangs_where_a_launch_would_is_an_error(directory, short_deadline, call):
    worker = Worker(directory)
    worker.executor.write_text(f'#!/bin/sh\n[ "$1" != {call} ] || exec sleep 8\n')
    worker.executor.chmod(0o6050)

    assert local.rules_of(local.audit(worker), "error") == ["executor-launch-fails"]


def test_the_steps_after_roots_read_of_the_cfg_file_run_as_the_daemons_user(directory):
    require_root("to have something to lose")
    worker = Worker(directory)
    calls = worker.write("calls", "", 0o666)
    worker.executor.write_text(f"#!/bin/sh\nid -nu >>{calls}\n")
    worker.executor.chmod(0o6050)
    (worker.conf_dir / "container-executor.cfg").chmod(0o400)

    assert local.rules_of(local.audit(worker)) == []
    assert calls.read_text().split() == [YARN_USER] * 3


@pytest.mark.parametrize("shell", ["dash", "bash", "busybox sh"])
def test_every_shell_finds_the_same(directory, shell):
    require_program(shell.split()[0], shell.split()[0])
    worker = Worker(directory)
    worker.write("lib/hadoop-yarn-api-3.3.6.jar", "")

    with look_alike(worker, YARN_USER, worker.conf_dir) as pid:
        entry = local.audit(worker, local.shell_of(worker, shell=shell), conf_dir=None, hadoop_version=None)

    manager = entry["nodemanager"]
    assert (manager["pid"], manager["conf_dir"], manager["hadoop_version"]) == (pid, str(worker.conf_dir), "3.3.6")
    assert (manager["gpus_offered"], local.rules_of(entry)) == (4, ["nodemanager-unreadable"])


def test_an_audit_starts_few_processes(directory):
    """The benchmark's figure is higher, since a real NodeManager has more files, a web server and containers."""
    worker = Worker(directory, gpus=8)

    with look_alike(worker, YARN_USER, worker.conf_dir):
        round_trips, programs = processes.trace(processes.audit, worker)

    assert round_trips == 2
    assert programs["nvidia-smi"] == 5
    assert programs.total() <= 100, programs
