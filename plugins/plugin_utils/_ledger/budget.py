"""How many working GPUs may be out of service, and how many a node has out."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...module_utils._options import OptionError
from .._records.ledger import Entry


@dataclass(frozen=True)
class Share:
    """A count, or a percentage of some whole."""

    amount: float
    is_percentage: bool

    @classmethod
    def parse(cls, variable: str, text: object) -> Share:
        match = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,3}(?:\.[0-9]{1,9})?)\s*%", str(text).strip())
        if match is None or float(match[2] or 0) > 100:
            raise OptionError(f"gpufleet_{variable} must be a count such as 8, or up to 100%, not {text!r}")
        return cls(float(match[1] or match[2]), match[2] is not None)

    def of(self, whole: int, at_least: int) -> int:
        """Give this share of a whole. Only a percentage is raised to `at_least`."""
        return max(int(whole * self.amount / 100), at_least) if self.is_percentage else int(self.amount)


def is_wholly_out(entry: Entry) -> bool:
    marks = entry.marks
    claimed = any(claim.whole for claim in entry.claims.values())
    return bool(entry.drain or marks.withdrawal or marks.unhealthy or marks.waiting or claimed)


def gpus_out(entry: Entry) -> set[str]:
    """Give the UUIDs of the node's GPUs that are out of service or claimed, dead or working."""
    if is_wholly_out(entry):
        return set(entry.gpus)
    return {*entry.marks.fences, *(uuid for claim in entry.claims.values() for uuid in claim.gpus)} & set(entry.gpus)


def working_gpus_out(entry: Entry) -> int:
    if entry.is_plain:
        return 0
    return max(len(gpus_out(entry) - set(entry.dead)), entry.drain.weight if entry.drain else 0)
