"""The audit, heal and the gate give one answer to whether a GPU has been reset."""

from dataclasses import replace

import pytest

from plugins.action import _sweep
from plugins.module_utils._gpu.kernel_log import parse_kernel_log
from plugins.module_utils._gpu.resets import xid_history
from plugins.plugin_utils._heal.faults import remember
from plugins.plugin_utils._heal.observe import sweep_node
from plugins.plugin_utils._records.ledger import Entry
from plugins.plugin_utils._records.memory import Cure
from tests.lab import local
from tests.lab.setups import Worker

ACTIONS = ["None", "GPU Reset Required", "Node Reboot Required", "Drain P2P"]
NONE, RESET, REBOOT, P2P = range(4)
LOADING = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.86.15"


def log(host, *events):
    """Log each event for GPU 1: an Xid's code, a change of the recovery action, or a line."""
    for event in events:
        if isinstance(event, tuple):
            old, new = (f"0x{each} ({ACTIONS[each]})" for each in event)
            host.log_xid(1, 154, f"GPU recovery action changed from {old} to {new}")
        elif isinstance(event, int):
            host.log_xid(1, event)
        else:
            host.log_kernel(event)


def sweep(host, action):
    host.gpus[1].values = {"gpu_recovery_action": action}
    return sweep_node(local.shell_of(host.apply()), local.options_for(_sweep.ActionModule.spec, host))


@pytest.mark.parametrize(
    ("events", "action", "standing"),
    [
        ([74, (NONE, RESET)], "Reset", {74, 154}),
        ([74, (NONE, RESET)], "N/A", {74, 154}),
        ([74, (NONE, RESET)], "None", set()),
        ([74, (NONE, RESET), 119], "None", {119}),
        ([74, (NONE, RESET), 119, (NONE, RESET)], "Reset", {119, 154}),
        ([74, (NONE, RESET), (RESET, REBOOT)], "None", {74, 154}),
        ([74, (NONE, P2P), (P2P, NONE)], "None", {74}),
        ([(NONE, P2P), (P2P, NONE)], "None", set()),
        ([LOADING, 74], "None", {74}),
        ([74, LOADING], "None", set()),
        ([74, LOADING, 119], "None", {119}),
        ([54, 64, 79, (NONE, REBOOT), LOADING], "None", {54, 64, 79, 154}),
        ([74, f"process '/tmp/{LOADING}' started with executable stack"], "None", {74}),
    ],
)
def test_which_xids_still_count(directory, events, action, standing):
    host = Worker(directory)
    log(host, *events)

    found = sweep(host, action)

    def xids(names):
        return {int(name[4:]) for name in names if name.startswith("xid-")}

    own = next(each for each in found.gpus if each.uuid == host.gpus[1].uuid)
    doubt = found.gate.gpus.get(host.gpus[1].uuid)
    assert xids(each.name for each in (*own.symptoms, *found.symptoms)) == standing
    assert xids(doubt.evidence if doubt else ()) == standing
    assert local.gpu_facts(host)["gpus"][1]["verdict"] == ("failed" if standing else "ok")


@pytest.mark.parametrize(
    ("fault", "action", "later", "cure"),
    [
        ([74, (NONE, RESET)], "Reset", [], Cure.NOTHING),
        ([119, (NONE, RESET), 119], "Reset", [], Cure.NOTHING),
        ([119, (NONE, RESET), 119], "Reset", [119], Cure.RESET),
        ([74], "None", [], Cure.RESET),
        ([74], "None", [LOADING], Cure.NOTHING),
        ([74], "None", [LOADING, 74], Cure.RESET),
        ([74, (NONE, P2P)], "Drain P2P", [(P2P, NONE)], Cure.RESET),
        ([(NONE, P2P)], "Drain P2P", [(P2P, NONE)], Cure.NOTHING),
    ],
)
def test_what_heal_still_waits_for_once_the_driver_asks_for_nothing(directory, fault, action, later, cure):
    host = Worker(directory)
    uuid = host.gpus[1].uuid
    log(host, LOADING, *fault)
    memory = remember(Entry("gpu-01"), sweep(host, action), 100)
    assert uuid in memory.faults

    log(host, *later)
    memory = remember(replace(Entry("gpu-01"), memory=memory), sweep(host, "None"), 200)

    # Heal forgets a cured fault that it has not fenced.
    assert (memory.faults[uuid].cure if uuid in memory.faults else Cure.NOTHING) == cure


@pytest.mark.parametrize(
    ("line", "is_note"),
    [
        ("12,9,5000000,-;gpufleet: reset the GPU at PCI:0000:1a:00.0", True),
        ("[  500.123456] gpufleet: reset the GPU at PCI:0000:1a:00.0", True),
        ("[  500.123456] gpu-01.example.org gpufleet: reset the GPU at PCI:0000:1a:00.0", True),
        ("[  500.123456] gpufleet: reset the GPU at PCI:0000:27:00.0", False),
        ("[  500.123456] audit: name=x gpufleet: reset the GPU at PCI:0000:1a:00.0", False),
        ("[  500.123456] gpufleet: reset the GPU at PCI:0000:1a:00.0[77]: segfault at 0", False),
    ],
)
def test_our_note_of_a_reset_ends_the_xids_that_a_reset_can_cure(line, is_note):
    xids = [f"[    1.000000] NVRM: Xid (PCI:0000:1a:00): {code}, text" for code in (48, 64)]

    history = xid_history(parse_kernel_log("\n".join([*xids, line])), "0000:1a:00.0", None)

    assert ([xid.code for xid in history.standing], bool(history.last_reset)) == (
        [64] if is_note else [48, 64],
        is_note,
    )
