"""The hold. In a scheduler's file it is one element of ours that outranks the operator's limit, which stays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._cluster.http import entries, text
from .._xml_edit import Element, Markup, XmlFile

CAPACITY, FAIR, MUTABLE = "capacity", "fair", "mutable"
KEY = "yarn.scheduler.capacity.root.max-parallel-apps"
# In a mutable store the hold is the limit itself, so the operator's limit waits beside it, where every guard finds it.
OLD_LIMIT_KEY = "gpufleet.safe-mode.old-limit"
_NO_LIMIT = "none"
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


@dataclass(frozen=True)
class StoredLimit:
    """The root queue's limit on applications in a mutable store, and the value of OLD_LIMIT_KEY."""

    limit: str | None
    old_limit: str | None = None

    @classmethod
    def of(cls, scheduler_conf: Any) -> StoredLimit:
        values = {text(each, "name"): text(each, "value") for each in entries(scheduler_conf, "property")}
        return cls(values.get(KEY), values.get(OLD_LIMIT_KEY))

    @property
    def holds(self) -> bool:
        return self.limit == "0"

    def operators_limit(self, recorded: str | None) -> str | None:
        """Give the limit without a hold. `recorded` serves for a hold of a release that left none in the store."""
        if not self.holds:
            return self.limit
        if self.old_limit is None:
            return recorded
        return None if self.old_limit == _NO_LIMIT else self.old_limit

    def with_hold(self, recorded: str | None) -> StoredLimit:
        limit = self.operators_limit(recorded)
        # A limit of 0 may be an older release's hold, and must not outrank the record of the guard that made it.
        return StoredLimit("0", None if limit == "0" else limit or _NO_LIMIT)

    def without_hold(self, recorded: str | None) -> StoredLimit:
        return StoredLimit(self.operators_limit(recorded))


def _ours(file: XmlFile) -> Element | None:
    return next((element for element in file.elements if element.attribute("gpufleet") == _OURS["gpufleet"]), None)
