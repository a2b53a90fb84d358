"""What the ledger knows of a node, for the case that the node's own record does not."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .memory import Waiver
from .node import NO_MARKS, Mark, Marks


@dataclass(frozen=True)
class Remembered:
    # The ledger's copy of the node's marks, at that revision, and the UUIDs of the GPUs that are YARN's.
    marks: Marks = NO_MARKS
    revision: int = 0
    gpus: tuple[str, ...] = ()
    # The fences of cards that have come from another node, by UUID.
    moved: dict[str, Mark] = field(default_factory=dict)
    waivers: dict[str, Waiver] = field(default_factory=dict)

    def is_newer_than(self, marks: Marks, revision: int) -> bool:
        """Say whether a record with these marks is lost, or an old copy. Only a recorded act ends a mark."""
        differs = revision < self.revision or (revision == self.revision and marks != self.marks)
        return differs and self.marks != NO_MARKS

    def added_to(self, own: Marks, revision: int) -> tuple[Marks, int] | None:
        """Give the marks and the revision that a record must have instead of its own, or None if those stand."""
        marks = own
        if is_newer := self.is_newer_than(own, revision):
            marks = replace(
                self.marks,
                fences=own.fences | self.marks.fences,
                withdrawal=self.marks.withdrawal or own.withdrawal,
                unhealthy=self.marks.unhealthy or own.unhealthy,
                indexes=own.indexes | self.marks.indexes,
            )
        marks = replace(marks, fences=self.moved | marks.fences)
        if marks == own and not is_newer:
            return None
        is_plain_copy = marks == self.marks and revision < self.revision
        return marks, self.revision if is_plain_copy else max(revision, self.revision) + 1
