"""The sweep against a real OpenSSH server, by both transports."""

import subprocess
import sys

import paramiko
import pytest

from plugins.module_utils._options import OptionError
from plugins.plugin_utils._inventory import sweep as sweeping
from tests.lab import local
from tests.lab.openssh import OpenSsh
from tests.lab.requirements import require_root

OTHER_KEY = f"ecdsa-sha2-nistp256 {paramiko.ECDSAKey.generate().get_base64()}"
transports = pytest.mark.parametrize("transport", ["paramiko", "ssh"])


@pytest.fixture
def server(directory):
    with OpenSsh(directory) as server:
        yield server


def sweep(server, host, transport, known_hosts=None, variables=None, **options):
    given = server.connection_variables(host) | host.variables | {"ansible_ssh_common_args": "-F /dev/null"}
    usual = {"forks": 2, "host_key_checking": True, "known_hosts": [str(known_hosts or server.known_hosts)]}
    return sweeping.sweep({"a": given | (variables or {})}, usual | options | {"transport": transport})["a"]


@transports
def test_it_gives_the_facts_of_the_task(server, host, transport):
    host.gpus[1].lost = True
    assert sweep(server, host.apply(), transport) == {"reachable": True, "error": None, "facts": local.gpu_facts(host)}


@transports
@pytest.mark.parametrize(
    ("lines", "is_trusted"),
    [
        ("", False),
        ("{name} {other}", False),
        ("{name} {key}\n@revoked * {key}", False),
        ("[127.0.0.*]:{port},!{name} {key}", False),
        ("# {name} {key}", False),
        ("[127.0.0.?]:{port} {key}", True),
        ("nonsense\n@cert-authority *.example.org {other}\r\n{name} {other}\r\n  x,{name} {key} comment", True),
        ("hashed", True),
    ],
)
def test_host_keys_are_checked_as_openssh_does(server, host, directory, transport, lines, is_trusted):
    name, _, key = server.known_hosts.read_text().strip().partition(" ")
    file = directory / "known hosts"
    file.write_text(
        lines.replace("hashed", "{name} {key}\n").format(name=name, key=key, other=OTHER_KEY, port=server.port)
    )
    if lines == "hashed":
        subprocess.run(["ssh-keygen", "-H", "-f", file], check=True, capture_output=True)

    result = sweep(server, host, transport, file)

    assert (result["reachable"], bool(host.calls())) == (is_trusted, is_trusted)
    assert is_trusted or "host key" in result["error"].lower()


@transports
def test_the_check_can_be_switched_off(server, host, directory, transport):
    assert sweep(server, host, transport, directory / "none", host_key_checking=False)["facts"]["verdict"] == "ok"


@transports
def test_become_is_sudo_with_no_password(server, host, transport):
    require_root("for other logins")
    result = sweep(server, host, transport, variables={"ansible_user": "ops", "ansible_become": "yes"})
    assert (result["facts"]["verdict"], {uid for uid, _ in host.calls()}) == ("ok", {0})
    result = sweep(server, host, transport, variables={"ansible_user": "ops-password", "ansible_become": True})
    assert (result["reachable"], result["facts"], "password is required" in result["error"]) == (True, None, True)


@transports
def test_a_host_that_never_answers_is_given_up(server, host, transport, monkeypatch):
    monkeypatch.setattr(sweeping, "_SPARE_SECONDS", -2)
    host.hang()
    result = sweep(server, host, transport, variables={"gpufleet_probe_timeout": 3})
    assert (result["reachable"], result["error"]) == (False, "it did not answer in 1 s")


def test_a_wrong_variable_names_its_host(server, host):
    with pytest.raises(OptionError, match=r"^a: gpufleet_xid_verdicts"):
        sweep(server, host, "ssh", variables={"gpufleet_xid_verdicts": {"x": "ok"}})


def test_a_missing_paramiko_names_what_to_install(server, host, monkeypatch):
    monkeypatch.delitem(sys.modules, "plugins.plugin_utils._inventory.paramiko_ssh", raising=False)
    monkeypatch.setitem(sys.modules, "paramiko", None)
    with pytest.raises(OptionError, match="pip install paramiko"):
        sweep(server, host, "paramiko")
    assert sweep(server, host, "ssh")["reachable"]
