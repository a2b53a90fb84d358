"""The YARN user cannot make a task run, read or overwrite something as root."""

import os
import pwd

import pytest

from tests.input import writers
from tests.input.writers import arm, configure_rm, configure_worker, exclude, fence, metrics, restart
from tests.lab.hadoop_files import DEVICES, DISCOVERY, FAIL_FAST, site_xml
from tests.lab.host import YARN_USER
from tests.lab.operating import running
from tests.lab.requirements import require_root
from tests.lab.setups import LCE, LINUX_EXECUTOR, NM
from tests.lab.yarn import Node

EXCLUDE_PATH = "yarn.resourcemanager.nodes.exclude-path"
WAIT = "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms"
MAXIMUM = "yarn.resource-types.yarn.io/gpu.maximum-allocation"
FAIR = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
# With the one of Hadoop's files that each writes.
TASKS = {
    configure_worker: "gpufleet-gpus.xml",
    configure_rm: "resource-types.xml",
    arm: "yarn-site.xml",
    exclude: "yarn.exclude",
}
# They share one writer, so the quickest stands for all in `make test`.
every_task = pytest.mark.parametrize(
    "task", [pytest.param(task, marks=() if task is exclude else pytest.mark.long) for task in TASKS]
)


@pytest.fixture(autouse=True)
def as_root():
    require_root("to have something to lose")


def host_for(task, directory):
    host = writers.worker(directory) if task is configure_worker else writers.master(directory)
    host.state = host.root / "var/lib/gpufleet"
    host.roots = host.root / "roots"
    host.roots.mkdir()
    return host


def give_to_yarn(*paths):
    account = pwd.getpwnam(YARN_USER)
    for path in paths:
        os.lchown(path, account.pw_uid, account.pw_gid)


def plant_link(path, target):
    path.unlink(missing_ok=True)
    path.symlink_to(target)
    give_to_yarn(path)


def give_away_the_configuration(host):
    give_to_yarn(host.conf_dir, *host.conf_dir.iterdir())


def roots_files(host):
    return {path: (path.read_bytes(), path.owner()) for path in host.roots.iterdir()}


def assert_refused(task, host, words, **options):
    before = roots_files(host)

    message = task(host, **options)

    assert roots_files(host) == before
    assert words in (message or "it succeeded")


@every_task
def test_links_beside_its_file_lead_nowhere_and_the_task_does_its_work(task, directory):
    host = host_for(task, directory)
    give_away_the_configuration(host)
    victim, path = host.write("roots/victim", "root's"), host.conf_dir / TASKS[task]
    plant_link(path.with_name(f"{path.name}.gpufleet-new"), victim)
    before = path.exists() and path.read_bytes()

    assert task(host) is None

    assert (path.read_bytes() != before, path.owner(), roots_files(host)) == (
        True,
        YARN_USER,
        {victim: (b"root's", "root")},
    )


@every_task
def test_its_file_is_a_link_to_one_of_roots(task, directory):
    host = host_for(task, directory)
    path = host.conf_dir / TASKS[task]
    victim = host.write("roots/victim", path.read_bytes() if path.exists() else site_xml({}))
    give_away_the_configuration(host)
    plant_link(path, victim)

    assert_refused(task, host, YARN_USER)


@pytest.mark.parametrize("task", [pytest.param(configure_worker, marks=pytest.mark.long), exclude])
def test_roots_own_link_leads_to_a_link_to_nothing(task, directory):
    host = host_for(task, directory)
    path, middle = host.conf_dir / TASKS[task], host.yarn_directory("var/yarn") / "file"
    path.unlink(missing_ok=True)
    path.symlink_to(middle)
    plant_link(middle, host.roots / "nologin")

    assert_refused(task, host, "Permission denied")


def open_to_all(path):
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o1777)


def behind_a_link(path):
    path.mkdir(exist_ok=True)
    path.symlink_to(path.rename(path.with_name("elsewhere")))
    give_to_yarn(path.resolve())


STATE_DIRECTORIES = {
    "its own": lambda state: (state.mkdir(exist_ok=True), give_to_yarn(state)),
    "under its own": lambda state: give_to_yarn(state.parent),
    "sticky": open_to_all,
    "behind a link": behind_a_link,
}


@every_task
@pytest.mark.parametrize("kind", STATE_DIRECTORIES)
def test_a_state_directory_that_it_can_write_to(task, kind, directory):
    host = host_for(task, directory)
    host.state.parent.mkdir(parents=True, exist_ok=True)
    STATE_DIRECTORIES[kind](host.state)
    for name in ("ledger.lock", "ledger.lease", "ledger.json.new") if host.state.exists() else ():
        plant_link(host.state / name, host.write(f"roots/{name}", "root's"))

    assert_refused(task, host, "others than root control")


@every_task
def test_an_include_that_only_root_may_read(task, directory):
    host = host_for(task, directory)
    secret = host.write("roots/secret.xml", site_xml({"a": "b"}), 0o600)
    host.write(host.conf_dir / "core-site.xml", f'<configuration><include href="{secret}"/></configuration>')

    assert_refused(task, host, "cannot be read by the daemon's user")


@pytest.mark.parametrize(
    ("task", "values"),
    [
        (configure_rm, {MAXIMUM: 1}),
        pytest.param(configure_worker, {FAIL_FAST: "true"}, marks=pytest.mark.long),
        pytest.param(arm, {WAIT: 1}, marks=pytest.mark.long),
    ],
)
def test_its_file_includes_one_of_roots(task, values, directory):
    host = host_for(task, directory)
    victim = host.write("roots/other-site.xml", site_xml(values))
    give_to_yarn(host.write(host.conf_dir / "core-site.xml", f'<c><include href="{victim}"/></c>'))

    assert_refused(task, host, "others than root can change")


@pytest.mark.parametrize("name", ["profile", "nologin"])
@pytest.mark.parametrize("how", ["directly", "through a variable"])
def test_its_file_names_one_of_roots_as_the_exclude_file(name, how, directory):
    host = host_for(exclude, directory)
    host.write("roots/profile", "umask 022\n")
    host.set({EXCLUDE_PATH: host.roots / name if how == "directly" else "${place}"})
    host.set({"place": host.roots / name}, "core-site.xml")
    give_to_yarn(host.conf_dir / ("yarn-site.xml" if how == "directly" else "core-site.xml"))

    assert_refused(exclude, host, "others than root can change")


def test_a_file_that_its_group_may_write_names_one_of_that_files_owner(directory):
    host = host_for(exclude, directory)
    site, victim = host.conf_dir / "yarn-site.xml", host.write("victim", "")
    host.set({EXCLUDE_PATH: victim})
    for path in (site, victim):
        os.chown(path, pwd.getpwnam("bin").pw_uid, pwd.getpwnam(YARN_USER).pw_gid)
    site.chmod(0o664)

    assert (f"{YARN_USER} could not write it" in exclude(host), victim.read_text()) == (True, "")


def test_an_exclude_file_of_its_own_is_written_whoever_names_it(directory):
    host = host_for(exclude, directory)
    give_to_yarn(host.conf_dir / "yarn-site.xml", host.exclude_file)

    assert exclude(host) is None
    assert (host.exclude_file.read_text(), host.exclude_file.owner()) == ("gpu-01 # gpufleet\n", YARN_USER)


def test_its_file_names_one_of_roots_as_the_schedulers_file(directory):
    host = host_for(arm, directory)
    victim = host.write("roots/policy.xml", "<policy>\n</policy>\n")
    host.set({"yarn.resourcemanager.scheduler.class": FAIR, "yarn.scheduler.fair.allocation.file": victim})
    give_to_yarn(host.conf_dir / "yarn-site.xml")

    assert_refused(arm, host, "others than root can change")


def witness(host, path, then=""):
    """A program that notes who ran it; gives the file of those notes."""
    log = host.write(f"{path.name}.log", "", 0o666)
    give_to_yarn(host.write(path, f"#!/bin/sh\nid -nu >>{log}\n{then}\n", 0o755))
    return log


@pytest.mark.long
def test_the_programs_that_a_workers_files_name_run_as_its_user(directory):
    host = host_for(configure_worker, directory)
    own = host.yarn_directory("home/yarn/bin")
    logs = [
        witness(host, own / "nvidia-smi", f'exec {host.nvidia_smi} "$@"'),
        witness(host, own / "container-executor"),
    ]
    host.set(
        {
            DEVICES: "auto",
            DISCOVERY: own,
            f"{LCE}.path": own / "container-executor",
            f"{NM}.container-executor.class": LINUX_EXECUTOR,
        }
    )

    configure_worker(host)

    assert [set(log.read_text().split()) for log in logs] == [{YARN_USER}] * 2


@pytest.mark.long
def test_yarn_runs_as_its_user_and_the_guard_with_no_python_of_its(directory):
    host = host_for(arm, directory)
    own = host.yarn_directory("home/yarn")
    yarn, python = witness(host, own / "yarn"), witness(host, own / "python3")

    assert "can be replaced by others than root" in arm(host, rm_python=str(own / "python3"))
    assert arm(host, yarn_command=str(own / "yarn")) is None
    assert (yarn.read_text(), python.read_text()) == (f"{YARN_USER}\n", "")


@pytest.mark.parametrize("target", ["victim", "nothing"])
@pytest.mark.parametrize("prepare", [give_to_yarn, open_to_all])
def test_a_link_in_the_metrics_directory(prepare, target, directory):
    host = host_for(metrics, directory)
    host.write("roots/victim", "root's")
    (place := host.root / "metrics").mkdir()
    prepare(place)
    plant_link(place / "gpufleet.prom", host.roots / target)

    assert_refused(metrics, host, "the metrics cannot be written", directory=place)


def test_root_writes_no_new_file_where_anyone_can_put_a_link_meanwhile(directory):
    host = host_for(metrics, directory)
    open_to_all(place := host.root / "metrics")

    assert metrics(host, directory=place) is None
    assert (place / "gpufleet.prom").owner() == "nobody"


@pytest.mark.lab
@pytest.mark.long
def test_the_tasks_that_need_a_resourcemanager():
    with running(Node(), systemd=False) as cluster:
        host = cluster.node
        host.roots, pid = host.write("roots/victim", site_xml({})).parent, host.pid
        for number, prepare in enumerate(STATE_DIRECTORIES.values()):
            state = host.root / f"state-{number}/gpufleet"
            state.parent.mkdir()
            prepare(state)
            for task in (fence, restart):
                assert_refused(task, host, "others than root control", state_dir=str(state))

        core = host.conf_dir / "core-site.xml"
        sound, secret = core.read_text(), host.write("roots/secret.xml", site_xml({}), 0o600)
        host.write(core, sound.replace("</configuration>", f'<include href="{secret}"/></configuration>'))
        for task in (fence, restart):
            assert_refused(task, host, "cannot be read by the daemon's user")

        victim = host.write("roots/other-site.xml", site_xml({DEVICES: "0:0,1:1"}))
        give_to_yarn(host.write(core, sound.replace("</configuration>", f'<include href="{victim}"/></configuration>')))
        assert_refused(fence, host, "others than root can change")

        host.write(core, sound)
        middle = host.root / "yarns/list"
        middle.parent.mkdir()
        give_to_yarn(middle.parent)
        plant_link(middle, host.roots / "nologin")
        (host.conf_dir / "gpufleet-gpus.xml").symlink_to(middle)
        assert_refused(fence, host, "Permission denied")
        assert host.pid == pid
