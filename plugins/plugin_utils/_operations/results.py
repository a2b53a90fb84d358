"""Reads what has come of the operations on a node: collecting evidence, resets and tests."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ...module_utils._shell import STEP_SECONDS, ProbeError, Sections, command, excerpt, text_of
from .._observe.channel import functions
from .._observe.node_state import NodeState
from .._records.repair import BUILT_IN, RESET, TEST, TICKET, Outcome
from .dcgm import dcgm_outcome

NO_TEST_TOOLS = "the host has neither dcgmi nor Python 3 with libcuda, and gpufleet_test_command is not set"
_STATE = re.compile(r"state ([\w-]{1,80})/([0-9]{1,12}-([a-z]{1,20}))", re.ASCII)
_LATE = "late"
# The tests in the order in which they are tried, by their names in an operation's state.
TEST_TITLES = {"site": "gpufleet_test_command", "dcgm": "dcgmi diag", BUILT_IN: "the built-in test"}
# The exit status of the built-in test for a failed GPU, and that of dcgmi at its timeout.
_BUILT_IN_FAILED, _DCGM_LATE = "3", "245"
_SITE_COULD_NOT_RUN = ("75", "126", "127")


@dataclass(frozen=True)
class Operation:
    kind: str
    subject: str
    token: str
    outcome: str
    detail: str = ""
    # Seconds since it ended, if that was in this boot.
    age: float | None = None
    # It has come to the reset itself, during which no reading of the host's GPUs can be trusted.
    has_begun_reset: bool = False
    # The test that came to the verdict.
    tool: str = ""


@dataclass(frozen=True)
class Operations:
    # The oldest first.
    each: tuple[Operation, ...] = ()
    # Whether the node has dcgmi, or what the built-in test needs.
    has_test_tools: bool = False

    def find(self, subject: str, token: str) -> Operation | None:
        return next((each for each in self.each if (each.subject, each.token) == (subject, token)), None)

    @property
    def running(self) -> list[Operation]:
        return [each for each in self.each if each.outcome == Outcome.RUNNING]

    def failed_test(self, uuid: str) -> Operation | None:
        """Give the GPU's last failed test, unless it has passed one since."""
        return self._since_last_pass(uuid, Outcome.FAILED)

    def unpassed_test(self, uuid: str) -> Operation | None:
        """The same, counting also a test that was cut short, which the GPU itself may have caused."""
        return self._since_last_pass(uuid, Outcome.FAILED, Outcome.INTERRUPTED)

    def _since_last_pass(self, uuid: str, *outcomes: str) -> Operation | None:
        tests = (each for each in reversed(self.each) if (each.kind, each.subject) == (TEST, uuid))
        last = next((each for each in tests if each.outcome in (Outcome.PASSED, *outcomes)), None)
        return last if last and last.outcome != Outcome.PASSED else None


def card_folder(state_dir: str, subject: str) -> str:
    return f"{state_dir}/cards/{subject}"


def read_operations(node: NodeState, state_dir: str, *, with_tools: bool = False) -> Operations:
    script = functions("operations") + command("bounded", STEP_SECONDS, "report_operations", state_dir)
    if with_tools:
        script += functions("gpu_test") + command("bounded", STEP_SECONDS, "section", "tools", "has_test_tools")
    sections = node.worker.daemon.user.run(script)
    if "now" not in sections:
        raise ProbeError(f"{state_dir}/cards could not be read in {STEP_SECONDS} s")
    found = [_operation(sections, state_dir, *match.groups()) for match in map(_STATE.fullmatch, sections) if match]
    has_tools = "tools" in sections and sections["tools"].status in (0, None)
    return Operations(tuple(sorted(found, key=lambda each: each.token)), has_tools)


def _operation(sections: Sections, state_dir: str, subject: str, token: str, kind: str) -> Operation:
    name = f"{subject}/{token}"
    state = dict(line.partition(" ")[::2] for line in text_of(sections, f"state {name}").splitlines())
    is_of_this_boot, age, tool = state.get("boot") == text_of(sections, "boot"), None, ""
    if not re.fullmatch(r"[0-9]{1,12}\.[0-9]{2}", state.get("ended", "")):
        is_running = is_of_this_boot and f"running {name}" in sections
        outcome, detail = (Outcome.RUNNING, "") if is_running else (Outcome.INTERRUPTED, "it was cut short")
    else:
        age = float(text_of(sections, "now")) - float(state["ended"]) if is_of_this_boot else None
        outputs = {step: text_of(sections, f"{step} {name}") for step in ("reset", *TEST_TITLES)}
        if kind == RESET:
            outcome, detail = _reset_outcome(state, outputs["reset"])
        elif kind == TEST:
            outcome, detail, tool = _test_outcome(state, outputs)
        else:
            is_unwritten = kind == TICKET and state.get(TICKET) != "0"
            outcome, detail = Outcome.FAILED if is_unwritten else Outcome.PASSED, card_folder(state_dir, subject)
    return Operation(kind, subject, token, outcome, excerpt(detail, 400), age, "resetting" in state, tool)


def _reset_outcome(state: Mapping[str, str], output: str) -> tuple[str, str]:
    status = state.get("reset")
    if status is None:
        return Outcome.NOT_RUN, state.get("refused", "")
    undone = [step for step, code in state.items() if step.startswith(("start-", "persistence-on")) and code != "0"]
    remark = f"; these steps failed afterwards: {', '.join(undone)}" if undone else ""
    if status == "0" and "successfully reset" in output:
        return Outcome.PASSED, f"nvidia-smi has reset it{remark}"
    said = "did not end in time" if status == _LATE else f"exits with {status}: {excerpt(output, 250)}"
    return Outcome.FAILED, f"nvidia-smi -r {said}{remark}"


def _test_outcome(state: Mapping[str, str], outputs: Mapping[str, str]) -> tuple[str, str, str]:
    """Give the outcome, words and name of the first test that came to a verdict, or else why none could run."""
    tried = [(tool, *_outcome_of(tool, state[tool], outputs[tool])) for tool in TEST_TITLES if tool in state]
    for tool, outcome, said in tried:
        if outcome != Outcome.NOT_RUN:
            return outcome, f"{TEST_TITLES[tool]}: {said}", tool
    reasons = [f"{TEST_TITLES[tool]}: {excerpt(said, 180)}" for tool, _, said in tried]
    return Outcome.NOT_RUN, "; ".join(reasons) or state.get("refused") or NO_TEST_TOOLS, ""


def _outcome_of(step: str, status: str, output: str) -> tuple[str, str]:
    if status == _LATE or (step, status) == ("dcgm", _DCGM_LATE):
        return Outcome.FAILED, "it did not end within gpufleet_test_timeout"
    if step == "dcgm":
        return dcgm_outcome(output)
    last_line = output.strip().rpartition("\n")[2]
    if step == BUILT_IN:
        outcome = {"0": Outcome.PASSED, _BUILT_IN_FAILED: Outcome.FAILED}.get(status, Outcome.NOT_RUN)
        return outcome, last_line or f"exit status {status}"
    outcome = Outcome.PASSED if status == "0" else Outcome.NOT_RUN if status in _SITE_COULD_NOT_RUN else Outcome.FAILED
    return outcome, f"exit status {status}" + (f": {last_line}" if last_line else "")
