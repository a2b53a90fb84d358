"""Where the daemons are found, and which ResourceManagers cannot be changed through their files."""

from dataclasses import replace

import pytest

from plugins.action import audit_rm_info
from plugins.plugin_utils._hadoop import web_addresses
from plugins.plugin_utils._hadoop.configuration import Configuration
from plugins.plugin_utils._hadoop.files import Place
from plugins.plugin_utils._hadoop.xml_reader import Definition
from plugins.plugin_utils._observe.daemon import RESOURCEMANAGER, find_daemon
from plugins.plugin_utils._observe.resourcemanager import identity
from tests.input import writers
from tests.lab import local

RM = "yarn.resourcemanager"


def config_of(values):
    return Configuration(Definition(name, value, False, Place("f")) for name, value in values.items())


@pytest.mark.parametrize(
    ("values", "url"),
    [
        ({"yarn.http.policy": "https_only"}, "https://127.0.0.1:8044"),
        ({"yarn.nodemanager.bind-host": "10.0.0.5"}, "http://10.0.0.5:8042"),
        ({"yarn.nodemanager.bind-host": "0.0.0.0", "yarn.nodemanager.hostname": "a"}, "http://a:8042"),
    ],
)
def test_a_nodemanagers_web_address(values, url):
    config = config_of(values)

    assert web_addresses.url(config, *web_addresses.nodemanager_address(config)) == url


@pytest.mark.parametrize("name", ["Box.Example.org", "BOX", "localhost"])
def test_it_knows_itself_in_any_case_and_by_an_alias(directory, name):
    host = writers.master(directory)
    found = find_daemon(local.shell_of(host), RESOURCEMANAGER, local.options_for(audit_rm_info.ActionModule.spec, host))
    pair = {f"{RM}.ha.enabled": "true", f"{RM}.ha.rm-ids": "a,b", f"{RM}.hostname.a": "192.0.2.1"}

    found = replace(found, host_names=("box.example.org", "127.0.0.1", "::1"))

    assert identity(found, config_of(pair | {f"{RM}.hostname.b": name}))[0] == "b"


@pytest.mark.parametrize("task", [writers.arm, writers.exclude, writers.configure_rm])
def test_one_that_takes_its_files_from_a_store_is_refused(directory, task):
    host = writers.master(directory)
    host.set({f"{RM}.configuration.provider-class": "org.apache.hadoop.yarn.FileSystemBasedConfigurationProvider"})

    assert "ours would not count" in task(host)


def test_a_scheduler_that_knows_no_hold_is_refused(directory):
    assert "3.3.0 cannot hold" in writers.arm(writers.master(directory), hadoop_version="3.3.0")
