"""The states in which a ResourceManager lists a node."""

from __future__ import annotations

from enum import Enum


class YarnState(str, Enum):
    NEW = "NEW"
    RUNNING = "RUNNING"
    UNHEALTHY = "UNHEALTHY"
    DECOMMISSIONING = "DECOMMISSIONING"
    DECOMMISSIONED = "DECOMMISSIONED"
    LOST = "LOST"
    REBOOTED = "REBOOTED"
    SHUTDOWN = "SHUTDOWN"
    # Not one of Hadoop's: the node is not listed, or its state is none of the above.
    UNKNOWN = "UNKNOWN"

    @classmethod
    def _missing_(cls, value: object) -> YarnState:
        return cls.UNKNOWN

    def __str__(self) -> str:
        return self.name

    @property
    def is_live(self) -> bool:
        """Whether its NodeManager is registered. For any other node, the ResourceManager keeps a stale size."""
        return self in (YarnState.NEW, YarnState.RUNNING, YarnState.UNHEALTHY, YarnState.DECOMMISSIONING)

    @property
    def is_admitted(self) -> bool:
        """Whether it is registered and no exclusion is in force. Only then can its resources be set."""
        return self in (YarnState.RUNNING, YarnState.UNHEALTHY)

    @property
    def is_excluded(self) -> bool:
        """Whether it is draining or has been drained."""
        return self in (YarnState.DECOMMISSIONING, YarnState.DECOMMISSIONED)
