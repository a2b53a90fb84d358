"""Hadoop's files and programs are read and run as the daemon's user, or not at all."""

import json
import pwd
import shutil

import pytest

from plugins.plugin_utils._hadoop.files import ConfigError
from tests.lab import local
from tests.lab.hadoop_files import DEVICES, DISCOVERY, PLUGINS, site_xml
from tests.lab.host import TENANT_USER, YARN_USER
from tests.lab.requirements import require_root

YARN_UID = pwd.getpwnam(YARN_USER).pw_uid


@pytest.fixture
def other_program(host):
    """The discovery path names another file than the health checks run."""
    host.install_nvidia_smi(host.root / "opt/nvidia-smi")
    return host.configure({DISCOVERY: host.root / "opt"})


def discovery_uids(host):
    return [uid for uid, arguments in host.calls() if arguments == "-x -q"]


def test_discovery_runs_as_the_daemons_user(other_program):
    assert local.audit(other_program)["nodemanager"]["gpus_offered"] == 4
    assert discovery_uids(other_program) == [YARN_UID]


def test_discovery_runs_as_that_user_without_setpriv(other_program):
    require_root("to change user")
    other_program.write(other_program.bin / "setpriv", "#!/bin/sh\nexit 127\n", 0o755)

    assert local.audit(other_program)["nodemanager"]["gpus_offered"] == 4
    assert discovery_uids(other_program) == [YARN_UID]


@pytest.mark.parametrize("properties", [{DEVICES: "0:0,1:1"}, {PLUGINS: None}], ids=["YARN-10107", "no plugin"])
def test_where_the_nodemanager_would_not_run_it_neither_do_we(host, properties):
    host.configure({DISCOVERY: host.install_nvidia_smi(host.root / "opt/ls")} | properties)

    manager = local.nodemanager_facts(host)

    assert (manager["will_start"], manager["reason"], host.calls()) == (True, None, [])


def test_as_another_user_the_health_query_serves_only_for_the_same_file(other_program):
    require_root("to have a second user")
    run = local.shell_of(other_program, user=TENANT_USER)

    differing = local.audit(other_program, run)
    same = local.audit(other_program.configure(), run)

    assert (differing["nodemanager"]["will_start"], local.rules_of(differing)) == (None, ["start-unknown"])
    assert same["nodemanager"]["gpus_offered"] == 4
    assert discovery_uids(other_program) == []


def test_with_no_known_user_no_named_program_runs(other_program):
    manager = local.audit(other_program, yarn_user=None)["nodemanager"]

    assert (manager["will_start"], discovery_uids(other_program)) == (None, [])
    assert "gpufleet_yarn_user" in manager["reason"]


@pytest.mark.parametrize("known_user", [YARN_USER, None])
@pytest.mark.parametrize("way", ["include", "entity", "symlink"])
def test_a_hadoop_file_cannot_make_root_read_for_it(host, way, known_user):
    require_root("to have something to lose")
    secret = host.write("root-only.xml", site_xml({"stolen": "root's secret"}).split("\n", 1)[1], 0o600)
    site = host.conf_dir / "core-site.xml"
    if way == "symlink":
        site.symlink_to(secret)
    else:
        host.write(
            site,
            f'<c><include href="{secret}"/></c>'
            if way == "include"
            else f'<!DOCTYPE c [<!ENTITY e SYSTEM "{secret}">]><c>&e;</c>',
        )
    shutil.chown(host.conf_dir, YARN_USER)

    with pytest.raises(ConfigError, match="cannot be read"):
        local.read_config(host, yarn_user=known_user)
    assert "root's secret" not in json.dumps(local.audit(host, yarn_user=known_user))


def test_a_file_that_only_we_cannot_read_is_no_verdict_on_the_daemon(host):
    require_root("to have a second user")
    shutil.chown(host.write(host.conf_dir / "core-site.xml", site_xml({}), 0o600), YARN_USER)

    entry = local.audit(host, local.shell_of(host, user=TENANT_USER))

    assert (entry["nodemanager"]["will_start"], entry["verdict"]) == (None, "ok")
    assert local.finding_of(entry, "start-unknown")["file"] == f"{host.conf_dir}/core-site.xml"


def test_a_variable_that_a_start_script_sets_is_unknown_while_the_daemon_is_down(host):
    host.configure({DEVICES: "${env.GPU_LIST}"})
    assert local.nodemanager_facts(host)["will_start"] is False

    host.write(host.conf_dir / "yarn-env.sh", "export GPU_LIST=0:0\n")
    assert local.nodemanager_facts(host)["will_start"] is None


def test_an_unknown_version_matters_only_where_versions_differ(host):
    assert local.nodemanager_facts(host, hadoop_version=None)["gpus_offered"] == 4

    manager = local.nodemanager_facts(host.configure({DISCOVERY: host.nvidia_smi}), hadoop_version=None)
    assert manager["will_start"] is None
    assert "depends on Hadoop's version" in manager["reason"]
