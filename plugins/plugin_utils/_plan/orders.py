"""What the steps of a run tell each other: a node's report, the order for it, and what a ResourceManager's host has."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._safe_mode.threshold import Need
from .._host.ledger import Ledger
from .._host.record import NO_MARKS, OPERATOR, Mark, Marks


@dataclass(frozen=True)
class NodeReport:
    # By which the ResourceManager may know it, the likeliest first.
    names: tuple[str, ...]
    gpus: tuple[str, ...] = ()
    dead: tuple[str, ...] = ()
    marks: Marks = NO_MARKS
    revision: int = 0
    # A restart of ours is under way, or was cut short.
    unsettled: bool = False
    overrides: dict[str, int] = field(default_factory=dict)
    reserved: tuple[str, ...] = ()
    # Whether a card that is not in `gpus` is surely not in the host.
    is_complete: bool = True
    has_host_fault: bool = False
    # What its files would register.
    size: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Order:
    """What one node is to undergo. GPUs are named by UUID."""

    owner: str = OPERATOR
    fence: dict[str, Mark] = field(default_factory=dict)
    # Those of them that the sweep proved dead, in case the evidence fades before the act.
    dead: tuple[str, ...] = ()
    withdraw: Mark | None = None
    mark_unhealthy: Mark | None = None
    drain: Mark | None = None
    # These go on the list, whatever their health.
    lift: tuple[str, ...] = ()
    lift_withdrawal: bool = False
    lift_unhealthy: bool = False
    lift_drain: bool = False
    forget: tuple[str, ...] = ()
    # Bring the GPU list, the daemon and the cgroup in line with the marks.
    relist: bool = False
    # The budget covers all of the node's GPUs, so a fence may wait with the node's count at 0.
    whole: bool = False
    # After a drain: start the daemon, and put these back.
    start: bool = False
    overrides: dict[str, int] = field(default_factory=dict)
    # By the controller's clock. Later, another run may have freed the claim.
    not_after: int | None = None

    @property
    def takes_node(self) -> bool:
        return bool(self.whole or self.withdraw or self.mark_unhealthy or self.drain)

    @property
    def visits_node(self) -> bool:
        return bool(self.relist or self.mark_unhealthy or self.lift_unhealthy or self.start)


@dataclass(frozen=True)
class SeenNode:
    host: str
    state: str
    gpus: int = 0
    # Only where safe mode is armed.
    total: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ExcludeFile:
    path: str = ""
    # Each character is one byte. None if there is no such file yet.
    content: str | None = None
    # Why it cannot be changed.
    obstacle: str | None = None
    # The include file's hosts, where one is set.
    included: tuple[str, ...] = ()
    # The address of each live node, if either file has addresses in it.
    addresses: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class MasterView:
    # The same for every inventory, so that all runs lock in one order.
    rank: str
    is_active: bool
    now: int
    ledger: Ledger
    exclude: ExcludeFile
    # None if no ResourceManager answers; `trouble` then says why.
    nodes: tuple[SeenNode, ...] | None = None
    trouble: str | None = None
    # How many ResourceManagers its files name.
    peers: int = 1
    # Safe mode's armed threshold, as absolute amounts, and the hosts that have its loan.
    floor: tuple[Need, ...] = ()
    lenders: tuple[str, ...] = ()


@dataclass(frozen=True)
class MasterWrite:
    ledger: Ledger | None = None
    # The exclude file as it was read, and as it is to be.
    exclude: ExcludeFile | None = None
    content: str | None = None
    # Whether each of these nodes must be out after the refresh, which falls to whichever host is active by then.
    expect_out: dict[str, bool] = field(default_factory=dict)
    # Those to go out that were registered.
    live: tuple[str, ...] = ()
    was_active: bool = False
    # The last host checks the outcome, active or not.
    is_last: bool = False
    # Mere bookkeeping is not reported as a change.
    is_change: bool = False
