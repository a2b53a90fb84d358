"""The audit and the built-in load test on this machine's first GPU, which must be idle. No setting of it is changed."""

import csv
import os
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from plugins.action import _apply_heal
from plugins.plugin_utils._gate.gate import gate_of
from plugins.plugin_utils._ledger.changes import OperationOrder
from plugins.plugin_utils._observe.node_state import node_state_of
from plugins.plugin_utils._observe.nodemanager import observe_worker
from plugins.plugin_utils._operations import load_test
from plugins.plugin_utils._operations.results import read_operations
from plugins.plugin_utils._operations.start import start_operation
from plugins.plugin_utils._records.node import Marks
from tests.lab import local
from tests.lab.controller import Controller
from tests.lab.hadoop_files import DEVICES, DISCOVERY, PLUGINS, site_xml
from tests.lab.host import YARN_USER
from tests.lab.yarn import wait_for

SCRIPT = Path(load_test.__file__)
# The report's names for what `nvidia-smi --query-gpu` gives. The audit reads the XML, so this is a second source.
QUERIED = {
    "uuid": "uuid",
    "index": "index",
    "model": "name",
    "serial": "serial",
    "vbios_version": "vbios_version",
    "memory_mib": "memory.total",
}
# With this, `fill` leaves out the last word of each allocation, but for the small one on which the checker is proved.
SKIP_LAST_WORD = """
    ld.param.u64 %end, [end];
    sub.u64 %stride, %end, %address;
    setp.gt.u64 %done, %stride, 100000000;
    @%done sub.u64 %end, %end, 8;
"""


def query(*fields):
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    rows = csv.reader(subprocess.check_output(command, text=True).splitlines(), skipinitialspace=True)
    return [[None if value == "[N/A]" else value for value in row] for row in rows]


@pytest.fixture(scope="module")
def uuid():
    return query("uuid")[0][0]


@pytest.fixture
def variables(directory):
    """A worker with no daemon, whose files leave the GPUs to Hadoop's discovery."""
    conf_dir = directory / "conf"
    conf_dir.mkdir()
    (conf_dir / "yarn-site.xml").write_text(site_xml({PLUGINS: "yarn.io/gpu", DISCOVERY: shutil.which("nvidia-smi")}))
    (conf_dir / "resource-types.xml").write_text(site_xml({"yarn.resource-types": "yarn.io/gpu"}))
    places = {"conf_dir": str(conf_dir), "state_dir": str(directory / "state")}
    return places | {"hadoop_version": "3.4.2", "yarn_user": YARN_USER, "expected_gpus": len(query("uuid"))}


@pytest.fixture
def audit(directory, variables):
    controller, inventory = Controller(directory), directory / "hosts.yml"
    host = {f"gpufleet_{name}": value for name, value in variables.items()}
    host |= {"ansible_connection": "local", "gpufleet_isolation": False}
    inventory.write_text(yaml.safe_dump({"nodemanagers": {"hosts": {"gpu-01": host}}}))
    return lambda: controller.audit(inventory)[1]["hosts"]["gpu-01"]


def start_load_test(uuid, seconds=0, script=SCRIPT):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": uuid}
    command = [sys.executable, "-I", script, str(seconds)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def outcome_of(process):
    last_line = process.communicate(timeout=120)[0].splitlines()[-1]
    print(last_line)
    return process.returncode, last_line


@contextmanager
def under_load(uuid):
    def is_nearly_full():
        used, total = map(int, query("memory.used", "memory.total")[0])
        return used > 0.95 * total

    with start_load_test(uuid, 600) as process:
        try:
            wait_for(is_nearly_full, "the load test to take the memory")
            yield process
        finally:
            process.terminate()


def test_the_audit_gives_what_the_driver_says_and_finds_no_fault(audit):
    entry = audit()

    found = [[gpu[name] if gpu[name] is None else str(gpu[name]) for name in QUERIED] for gpu in entry["gpus"]]
    assert found == query(*QUERIED.values())
    assert [gpu["pci_bus_id"] for gpu in entry["gpus"]] == [row[0][-12:].lower() for row in query("pci.bus_id")]
    for gpu in entry["gpus"]:
        device = Path(f"/dev/nvidia{gpu['minor']}").stat()
        assert (stat.S_ISCHR(device.st_mode), os.minor(device.st_rdev)) == (True, gpu["minor"])
        assert (gpu["verdict"], gpu["reasons"]) == ("ok", [])
    assert (entry["nodemanager"]["will_start"], entry["nodemanager"]["gpus_offered"]) == (True, len(found))


def test_a_gpu_under_load_is_healthy_and_shows_its_process_and_a_second_test_cannot_run(audit, uuid):
    with under_load(uuid) as process:
        gpu = audit()["gpus"][0]
        status, _ = outcome_of(start_load_test(uuid))
        assert process.poll() is None

    assert (gpu["verdict"], [each["pid"] for each in gpu["processes"]]) == ("ok", [process.pid])
    assert status == load_test.COULD_NOT_RUN


def test_it_passes_the_test_as_a_playbook_starts_it_and_may_then_return(variables, uuid):
    # With a list of no GPU, YARN could not hand this one out.
    Path(variables["conf_dir"], "yarn-site.xml").write_text(site_xml({PLUGINS: "yarn.io/gpu", DEVICES: ","}))
    shell, order = local.LocalShell("/"), OperationOrder("test", uuid, "1-test")
    options = local.options_for(_apply_heal.ActionModule.spec, assignment="-", **variables)

    def look():
        return node_state_of(observe_worker(shell, options, with_gpus=True), options, "no ResourceManager")

    def ended():
        operation = read_operations(node, options["state_dir"]).find(uuid, order.token)
        return operation.outcome != "running" and operation

    node = look()
    assert start_operation(shell, options, node, order) is None
    operation = wait_for(ended, "the test's end", options["test_timeout"])

    print(operation.detail)
    assert (operation.outcome, gate_of(look(), options).against_gpu(uuid, Marks())) == ("passed", [])


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("ld.param.u64 %end, [end];", SKIP_LAST_WORD, "read back wrong"),
        ("fma.rn.f32 %product, %number, %number, %number;", "mul.f32 %product, %number, %number;", ": 0 integer and"),
        ("st.global.u64 [%address], %state;", "st.global.u64 [%address], %step;", "and 0 floating-point"),
    ],
    ids=["memory", "floating-point", "integer"],
)
def test_the_test_fails_if_the_kernels_are_made_to_go_wrong(uuid, tmp_path, right, wrong, words):
    kernels = SCRIPT.with_suffix(".ptx").read_text()
    assert right in kernels
    (tmp_path / "load_test.ptx").write_text(kernels.replace(right, wrong, 1))

    status, sentence = outcome_of(start_load_test(uuid, script=shutil.copy(SCRIPT, tmp_path)))

    assert (status, words in sentence) == (load_test.FAILED, True), sentence
