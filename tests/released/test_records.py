"""What the first release stored opens whole.

`format-1` holds what its playbooks wrote on real daemons, with the lab's directory and the controller's name replaced.
Its own encoders wrote the `every-field` files. Never edit these files.
"""

import json
import re
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

from plugins.action import node_service, resourcemanager_config
from plugins.module_utils._safe_mode.episode import state_text
from plugins.module_utils._safe_mode.site import Site
from plugins.module_utils._shell import ProbeError
from plugins.plugin_utils._audit import terminal
from plugins.plugin_utils._audit.page import render_page
from plugins.plugin_utils._heal import report as heal
from plugins.plugin_utils._heal.metrics import metrics
from plugins.plugin_utils._ledger.store import LedgerStore
from plugins.plugin_utils._observe.holders import parse_holdings
from plugins.plugin_utils._observe.node_state import node_state_of
from plugins.plugin_utils._observe.nodemanager import observe_worker
from plugins.plugin_utils._observe.resourcemanager import observe_resourcemanager
from plugins.plugin_utils._observe.safe_mode_state import KnownFleet, Settings, State
from plugins.plugin_utils._records.documents import read_as
from plugins.plugin_utils._records.ledger import Ledger
from plugins.plugin_utils._records.node import Record
from plugins.plugin_utils._transaction.resourcemanager_restart import read_intent
from tests.lab import local
from tests.lab.hadoop_files import DEVICES
from tests.lab.requirements import require_root
from tests.lab.setups import Master, Worker

RELEASED = Path(__file__).with_name("format-1")
KINDS = {"node": Record, "ledger": Ledger, "safe-mode": Settings, "safe-mode-state": State, "fleet": KnownFleet}


def released(name):
    return (RELEASED / name).read_text()


def values(document, path=()):
    """Each plain value, with the names that lead to it."""
    if isinstance(document, dict):
        return {pair for name, part in document.items() for pair in values(part, (*path, name))}
    if isinstance(document, (list, tuple)):
        return {pair for number, part in enumerate(document) for pair in values(part, (*path, number))}
    return {(path, document)}


def field_names(document):
    if isinstance(document, dict):
        return set(document).union(*map(field_names, document.values()))
    return set().union(*map(field_names, document)) if isinstance(document, (list, tuple)) else set()


def install(host, name, released_name=None):
    return host.write(f"var/lib/gpufleet/{name}", released(released_name or name))


@pytest.mark.parametrize(
    "path", sorted(path for kind in KINDS for path in RELEASED.glob(f"{kind}.*.json")), ids=lambda path: path.name
)
def test_a_record_keeps_every_value_under_its_name(path):
    record = read_as(KINDS[path.name.partition(".")[0]], path.name, path.read_bytes())

    assert values(json.loads(path.read_text())) - values(asdict(record)) == {(("format",), 1)}


def test_the_guard_reads_its_records(directory):
    for name in ("safe-mode.1", "safe-mode-state.every-field", "fleet.1"):
        (directory / f"{name.partition('.')[0]}.json").write_text(released(f"{name}.json"))
    site, state = Site(str(directory)), json.loads(released("safe-mode-state.every-field.json"))

    assert values(state) <= values(json.loads(state_text(site.episode(), state["last"])))
    assert (site.scheduler, list(site.fleet().values())) == (
        "capacity",
        [{"memory-mb": 8192, "vcores": 16, "yarn.io/gpu": 3}],
    )


@pytest.mark.parametrize("name", ["safe-mode.1.json", "safe-mode-state.every-field.json", "fleet.1.json"])
def test_safe_modes_records_have_no_field_that_the_first_release_lacks(name):
    """They always say format 1. And the first release's guard, which stays installed, refuses an unknown field."""
    record = read_as(KINDS[name.partition(".")[0]], name, released(name).encode())

    assert field_names(asdict(record)) <= field_names(json.loads(released(name)))


def test_a_restart_that_was_cut_short_is_still_known(directory):
    worker, master = Worker(directory), Master(directory)
    install(worker, "restarting-nm.json", "restarting-nm.1.json")
    install(master, "restarting-rm.json", "restarting-rm.1.json")
    options = local.options_for(node_service.ActionModule.spec, worker)
    rm_options = local.options_for(resourcemanager_config.ActionModule.spec, master)

    node = node_state_of(observe_worker(local.shell_of(worker), options, with_gpus=True), options, "not asked")

    assert node.interrupted == {"memory-mb": 6000, "vcores": 12, "yarn.io/gpu": 3}
    assert read_intent(observe_resourcemanager(local.shell_of(master), rm_options), rm_options) == {"was_active": True}


def test_the_scripts_on_a_worker_read_their_records(directory):
    worker = Worker(directory)
    for gpu, uuid in zip(worker.gpus, released("offered-gpus").split(), strict=True):
        gpu.uuid = uuid
    local.configure(worker.apply(), reserved_gpus=["0"], driver_wait=2)
    scripts = install(worker, "offered-gpus").with_name("bin")
    install(worker, "unhealthy")
    worker.write("proc/sys/kernel/random/boot_id", "another boot\n")

    subprocess.run([scripts / "boot"], check=True, env=worker.environment)
    health = subprocess.run([scripts / "health"], capture_output=True, text=True, env=worker.environment)

    assert local.read_config(worker, keys=[DEVICES])["values"][DEVICES] == "0:0,1:1,2:2,3:3"
    assert health.stdout.split() == ["ERROR", *released("unhealthy").split()]
    assert list(parse_holdings(released("holders")).values()) == [{0, 1}]


def test_the_rules_that_were_ours_are_still_lifted(directory):
    require_root("since only root writes those rules")
    worker = Worker(directory)
    local.configure(worker, driver_wait=2)
    scripts = install(worker, "denied-minors").with_name("bin")
    # The script writes rules only inside a cgroup file system.
    worker.write(worker.bin / "stat", "#!/bin/sh\necho cgroupfs\n", 0o755)

    subprocess.run([scripts / "boot", "keep-list"], check=True, env=worker.environment)

    assert (worker.hierarchy / "devices.allow").read_text() == "c 195:3 rw\n"


def test_a_lease_still_names_its_holder(directory):
    master = Master(directory)
    holder, boot, _ = released("ledger.lease").split()
    this_boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    lease = re.sub(r"\d+$", str(2**31), released("ledger.lease").replace(boot, this_boot))
    state_dir = str(master.write("var/lib/gpufleet/ledger.lease", lease).parent)

    with pytest.raises(ProbeError, match="its lock on the ledger ended"):
        LedgerStore(local.shell_of(master), state_dir, "another run").write(None, 0)
    LedgerStore(local.shell_of(master), state_dir, holder).write(None, 0)


def test_the_audits_report_still_gives_a_summary_and_a_page():
    report = json.loads(released("report.1.json"))

    for text in (" ".join(line for line, _ in terminal.summary(report)), render_page(report)):
        assert [reason for reason in ("INC-4711", "new fan") if reason not in " ".join(text.split())] == []


def test_heals_report_still_gives_a_summary_and_every_metric():
    report = json.loads(released("heal.1.json"))

    def series(text):
        return {re.sub(r'="[^"]*"', "", line.split()[0]) for line in text.splitlines() if line[0] != "#"}

    written = metrics(report, 7, "all", succeeded=True)

    assert "heal is paused" in " ".join(" ".join(line for line, _ in heal.summary(report)).split())
    for path in RELEASED.glob("*.prom"):
        assert series(path.read_text()) <= series(written[path.name])
