"""The report's list of what we have taken out of service on a node."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .._records.ledger import Entry as LedgerEntry
from .._records.node import Mark, Marks

Item = dict[str, Any]


def _item(kind: str, mark: Mark, gpu: str | None = None, pending: str | None = None) -> Item:
    return {"kind": kind, "gpu": gpu, **asdict(mark), "pending": pending}


def of_marks(marks: Marks) -> list[Item]:
    return [
        *(_item("fence", mark, uuid, marks.waiting) for uuid, mark in marks.fences.items()),
        *([_item("withdrawal", marks.withdrawal, None, marks.waiting)] if marks.withdrawal else ()),
        *([_item("unhealthy", marks.unhealthy)] if marks.unhealthy else ()),
    ]


def of_entry(entry: LedgerEntry) -> list[Item]:
    pending = "its restore is unfinished" if entry.drain and entry.drain.returning else None
    return [*of_marks(entry.marks), *([_item("drain", entry.drain.mark, None, pending)] if entry.drain else ())]


def described(item: Item) -> str:
    what = {"fence": f"{item['gpu']} fenced", "withdrawal": "all GPUs withdrawn", "drain": "drained"}
    owner = "" if item["owner"] == "operator" else f"{item['owner']}, run by "
    state = f"{what.get(item['kind'], 'marked unhealthy')}{' (pending)' if item['pending'] else ''}"
    return f"{state} since {item['since']} by {owner}{item['by']}: {item['reason']}"
