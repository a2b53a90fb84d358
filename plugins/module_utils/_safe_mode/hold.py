"""The hold in a scheduler's file: one element of ours that outranks the operator's limit, which is never touched."""

from __future__ import annotations

from typing import Any

from .._cluster.http import entries, text
from .._xml_edit import Element, Markup, XmlFile

CAPACITY, FAIR, MUTABLE = "capacity", "fair", "mutable"
KEY = "yarn.scheduler.capacity.root.max-parallel-apps"
_OURS = {"gpufleet": "safe-mode"}


def has_hold(content: bytes) -> bool:
    return _ours(XmlFile(content)) is not None


def with_hold(scheduler: str, content: bytes) -> bytes:
    """Add the hold at the end of a scheduler's file. Both schedulers take the last definition."""
    file = XmlFile(without_hold(content))
    if scheduler == CAPACITY:
        parts = [Markup("name", text=KEY), Markup("value", text="0")]
        return file.with_child(file.root, Markup("property", _OURS, children=parts)).content
    for queue in file.root.children:
        if queue.tag in ("queue", "pool") and (queue.attribute("name") or "").strip().lower() == "root":
            return file.with_child(queue, Markup("maxRunningApps", _OURS, "0")).content
    # A root that the file does not name takes the default, and binds every queue below it.
    return file.with_child(file.root, Markup("queueMaxAppsDefault", _OURS, "0")).content


def without_hold(content: bytes) -> bytes:
    file = XmlFile(content)
    while element := _ours(file):
        file = file.without(element)
    return file.content


def limit_in_store(scheduler_conf: Any) -> str | None:
    """Read the root queue's limit on applications from a mutable store.

    The mutable store has no room for an element of ours, so there the hold is the limit itself.
    """
    return text(
        next((each for each in entries(scheduler_conf, "property") if text(each, "name") == KEY), None), "value"
    )


def _ours(file: XmlFile) -> Element | None:
    return next((element for element in file.elements if element.attribute("gpufleet") == _OURS["gpufleet"]), None)
