"""Which process is the daemon, and what is learned from it."""

import subprocess

import pytest

from plugins.action import audit_info
from plugins.module_utils._options import OptionError
from plugins.plugin_utils._observe.daemon import NODEMANAGER, find_daemon
from tests.lab import local
from tests.lab.hadoop_files import DEVICES, DISCOVERY, PLUGINS, site_xml
from tests.lab.host import IS_ROOT, TENANT_USER, YARN_USER
from tests.lab.look_alike import look_alike
from tests.lab.requirements import require_root


@pytest.fixture
def trap(host):
    """A tenant's configuration directory, whose discovery program leaves a mark if it runs."""
    host.write("trap/nvidia-smi", f"#!/bin/sh\n: >{host.root}/trap/ran\n", 0o755)
    host.write("trap/yarn-site.xml", site_xml({PLUGINS: "yarn.io/gpu", DISCOVERY: host.root / "trap"}))
    (host.root / "trap").chmod(0o777)
    yield host.root / "trap"
    assert not (host.root / "trap/ran").exists()


def discovered(host, **options):
    return local.audit(host, conf_dir=None, hadoop_version=None, **options)


def as_unit(host, **properties):
    lines = "".join(
        f"{name}={value}\n" for name, value in {"Id": "nm.service", "LoadState": "loaded", **properties}.items()
    )
    host.write(
        host.bin / "systemctl", f"#!/bin/sh\ncat <<'.'\nId=other.service\nLoadState=not-found\n\n{lines}.\n", 0o755
    )


def test_directory_version_and_variables_come_from_the_running_daemon(host):
    host.write("lib/hadoop-yarn-api-3.3.6.jar", "")
    host.configure({DEVICES: "${env.FIRST},${second}"})

    with look_alike(host, YARN_USER, host.conf_dir, "-Dsecond=1:1", FIRST="0:0") as pid:
        manager = discovered(host)["nodemanager"]

    assert (manager["pid"], manager["user"], manager["conf_dir"]) == (pid, YARN_USER, str(host.conf_dir))
    assert (manager["hadoop_version"], manager["gpus_offered"]) == ("3.3.6", 2)


def test_a_tenants_process_is_not_the_daemon(host, trap):
    require_root("to have a second user")

    with look_alike(host, TENANT_USER, trap) as tenant:
        alone = discovered(host)
        with look_alike(host, YARN_USER, host.conf_dir) as daemon:
            beside = discovered(host)

    assert (alone["nodemanager"]["running"], alone["nodemanager"]["conf_dir"]) == (False, None)
    assert (beside["nodemanager"]["pid"], beside["nodemanager"]["gpus_offered"]) == (daemon, 4)
    assert f"process {tenant} " in local.finding_of(beside, "daemon-look-alike")["message"]


def test_roots_process_is_not_the_daemon_unless_the_user_says_so(host, trap):
    require_root("to start a process as root")

    with look_alike(host, "root", trap):
        assert discovered(host, yarn_user=None)["nodemanager"]["pid"] is None


def test_a_container_of_the_yarn_user_is_not_the_daemon(host, trap):
    container = "container_1700000000000_0001_01_000002"

    with (
        look_alike(host, YARN_USER, trap, CONTAINER_ID=container),
        look_alike(host, YARN_USER, host.conf_dir) as daemon,
    ):
        entry = discovered(host)

    assert (entry["nodemanager"]["pid"], "daemon-ambiguous" in local.rules_of(entry)) == (daemon, False)


def test_of_several_matches_none_is_trusted_unless_it_is_the_units(host, trap):
    with look_alike(host, YARN_USER, trap), look_alike(host, YARN_USER, host.conf_dir) as daemon:
        ambiguous = discovered(host)
        as_unit(host, MainPID=daemon, User=YARN_USER)
        settled = discovered(host, yarn_user=None)

    assert "daemon-ambiguous" in local.rules_of(ambiguous, "error")
    assert (ambiguous["nodemanager"]["running"], ambiguous["nodemanager"]["will_start"]) == (None, None)
    assert (settled["nodemanager"]["pid"], settled["nodemanager"]["unit"]) == (daemon, "nm.service")
    assert "daemon-ambiguous" not in local.rules_of(settled)


def test_a_stopped_daemon_is_found_through_its_unit_and_layout(host):
    as_unit(host, MainPID=0, User=YARN_USER, Environment=f"A=1 HADOOP_CONF_DIR={host.root}/opt/etc/hadoop")
    host.write("opt/etc/hadoop/yarn-site.xml", site_xml({}))
    host.write("opt/share/hadoop/yarn/hadoop-yarn-api-3.5.0.jar", "")

    manager = discovered(host, yarn_user=None)["nodemanager"]

    assert (manager["conf_dir"], manager["hadoop_version"]) == (f"{host.root}/opt/etc/hadoop", "3.5.0")
    assert (manager["user"], manager["running"], manager["will_start"]) == (YARN_USER, False, True)


def test_a_sweep_is_two_round_trips(host):
    run = local.shell_of(host)

    local.audit(host, run)

    assert run.round_trips == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"yarn_user": "no such $(user)"}, "has no user"),
        ({"hadoop_version": "three"}, "like 3.4.2"),
        ({"nm_unit": "nodemanger"}, "no systemd unit"),
    ],
)
def test_wrong_variables_are_named(host, options, message):
    with pytest.raises(OptionError, match=message):
        local.audit(host, **options)


def test_nothing_is_opened_for_a_tenants_process(host, trap):
    require_root("to have a second user")
    shell, replies = local.shell_of(host), []

    with look_alike(host, TENANT_USER, trap) as tenant:
        local.audit(host, lambda body: replies.append(shell(body)) or replies[-1])

    assert [name for name in replies[0] if name.endswith(f" {tenant}")] == [f"status {tenant}", f"cmdline {tenant}"]


def test_a_daemon_that_proc_may_hide_is_not_called_stopped(host):
    require_root("to have a second user")
    host.write("proc/mounts", "proc /proc proc rw,hidepid=invisible 0 0\n")

    assert local.audit(host, local.shell_of(host, user=TENANT_USER))["nodemanager"]["running"] is None
    assert local.audit(host)["nodemanager"]["running"] is False


def test_a_daemon_without_a_socket_does_not_get_the_ports_of_its_users_other_processes(host):
    listener = [
        "python3",
        "-c",
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(flush=True); input()",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {"PATH": "/usr/bin:/bin"}}
    with subprocess.Popen(listener, **pipes, **({"user": YARN_USER} if IS_ROOT else {})) as other:
        assert other.stdout.readline()
        with look_alike(host, YARN_USER, host.conf_dir):
            found = find_daemon(
                local.shell_of(host), NODEMANAGER, local.options_for(audit_info.ActionModule.spec, host)
            )

    assert found.process.ports == ()
