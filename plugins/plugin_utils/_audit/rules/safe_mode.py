"""Rules about safe mode on a ResourceManager's host."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._shell import excerpt
from ..._observe.safe_mode_state import SafeMode
from ..._output.lines import ERROR, WARNING
from ..._records.node import timestamp
from .rule import HOST, Found, RuleSet

RULES: RuleSet[SafeMode] = RuleSet()


@RULES.add(
    "safe-mode-abandoned",
    ERROR,
    HOST,
    consequence="New jobs stay parked for ever, or run on a node that does not have what was lent to it.",
    fix="Run `safe_mode` with `gpufleet_safe_mode=leave`.",
)
def _abandoned(mode: SafeMode) -> Iterator[Found]:
    """Safe mode's hold or loan has no live guard."""
    if mode.is_abandoned:
        left = [*(["the hold"] if mode.is_on else ()), *(f"the loan to {loan.node_id}" for loan in mode.loans)]
        yield Found(excerpt(f"no guard looks after {' and '.join(left) or 'the end of safe mode'}"))


@RULES.add(
    "safe-mode-stuck",
    ERROR,
    HOST,
    consequence="New jobs stay parked past the timeout, or a node may return with its loan.",
    fix="Mend what the guard complains of; it keeps trying.",
)
def _stuck(mode: SafeMode) -> Iterator[Found]:
    """Safe mode should have ended, and its guard cannot end it."""
    if mode.is_stuck and mode.episode:
        yield Found(excerpt(f"safe mode cannot be left: {mode.episode.trouble or 'no ResourceManager is active'}", 400))


@RULES.add(
    "safe-mode-on",
    WARNING,
    HOST,
    consequence="New jobs are accepted, and do not start.",
    fix="Bring the missing nodes up, wait for the timeout, or leave safe mode.",
    explained_by=("safe-mode-abandoned", "safe-mode-stuck"),
)
def _on(mode: SafeMode) -> Iterator[Found]:
    """A ResourceManager is in safe mode."""
    if mode.is_on and mode.episode:
        yield Found(f"it is in safe mode, until {timestamp(mode.episode.deadline)} at the latest")
