"""The cluster, put together from what each ResourceManager's host has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ...module_utils._cluster.replies import LIVE_STATES
from .._hadoop import exclude_file
from .._host.ledger import Ledger, merged
from .orders import MasterView, SeenNode


class Refusal(Exception):
    """Nothing may be changed; the message names the remedy."""


@dataclass(frozen=True)
class ClusterState:
    # Both by inventory name.
    masters: Mapping[str, MasterView]
    # Why each of the others could not be reached.
    down: Mapping[str, str] = field(default_factory=dict)

    def check(self) -> None:
        if not (self.masters or self.down):
            raise Refusal(
                "the ledger is on the ResourceManagers' hosts, and the inventory has none. "
                "Put them in the group resourcemanagers, or name yours in gpufleet_resourcemanagers; "
                "a sliced job needs gpufleet_resourcemanager_hosts"
            )
        if not self.masters:
            raise Refusal(f"no ResourceManager's host can be reached: {self._who_is_down}")
        if self.active.nodes is None:
            raise Refusal(f"{self.active.trouble}. Start one, or set gpufleet_rm_url")
        # Two runs that reach different hosts would otherwise each think that they have the lock.
        if not (self.is_complete or self.active.is_active):
            raise Refusal(f"the active ResourceManager's host is needed for the ledger's lock, and {self.gap}")

    @property
    def is_complete(self) -> bool:
        return not self.down and len(self.masters) >= self.active.peers

    @property
    def gap(self) -> str:
        lacking = f"the inventory has only {len(self.masters)} of the {self.active.peers} ResourceManagers"
        return f"a host cannot be reached: {self._who_is_down}" if self.down else lacking

    @property
    def _who_is_down(self) -> str:
        return "; ".join(f"{name} ({why})" for name, why in self.down.items())

    @cached_property
    def active_first(self) -> list[str]:
        return sorted(
            self.masters, key=lambda name: (self.masters[name].nodes is None, not self.masters[name].is_active)
        )

    @property
    def active(self) -> MasterView:
        return self.masters[self.active_first[0]]

    @cached_property
    def ledger(self) -> Ledger:
        return merged(self.masters[name].ledger for name in self.active_first)

    @cached_property
    def nodes(self) -> dict[str, SeenNode]:
        """A host that is listed twice counts by its live record."""
        return {node.host: node for node in sorted(self.active.nodes or (), key=lambda node: node.state in LIVE_STATES)}

    @cached_property
    def excluded_by_us(self) -> set[str]:
        """On any ResourceManager."""
        files = (view.exclude for view in self.masters.values())
        return {
            host
            for file in files
            if file.content
            for host in exclude_file.our_hosts(file.path, file.content.encode("latin-1"))
        }

    def state_of(self, host: str) -> str | None:
        return self.nodes[host].state if host in self.nodes else None
