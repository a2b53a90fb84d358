"""The one loop that holds, lends, waits and releases. Each step is recorded first, so any later guard can go on."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Callable, Sequence

from .._cluster.node_state import YarnState
from .._cluster.replies import ClusterNode
from . import loan as loans
from .episode import ENTER, RESTART, START, Episode
from .hold import MUTABLE
from .loan import TemporaryResize
from .site import Site, Trouble, View
from .threshold import Amounts, largest_request, progress

_PAUSE = 0.5
# A NodeManager tries to register every 30 s.
_REGISTER_SECONDS = 45
_LINGER_SECONDS = 600
# Several times as long as a guard needs to make a loan.
_LEND_SECONDS = 30


class LeftToPeer(Exception):
    """A standby cannot lift a shared hold now, because the active ResourceManager's guard still lends."""


class Guard:
    def __init__(self, site: Site, episode: Episode) -> None:
        self.site, self.episode = site, episode
        self.fleet = site.fleet()
        self.wanted = largest_request(episode.threshold, self.fleet)
        self._said: set[str] = set()
        self._is_leaving_by_hand = False
        self._threshold_was_met = False
        self._peers_loans = site.peers_loans()
        self._suspected_lenders: set[str] = set()
        # That set is not recorded, so it is lost if an earlier guard had it.
        self._follows_a_standbys_guard = episode.was_standby
        # The active ResourceManager's URL and start time, and since when this guard knows it. Its times are monotonic.
        self._active: tuple[str, int | None] | None = None
        self._failed_over_at = self._looked_at = -math.inf
        # For a hold in a mutable store.
        self._peers_turn_ends = 0.0
        self._unlent_since: float | None = None

    def _save(self) -> None:
        try:
            self.site.save(self.episode)
        except OSError:
            # Only a new loan needs its record. A full disk must not keep the cluster parked.
            if not self.episode.leaving:
                raise

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.site.log(text)

    def _note(self, trouble: Exception) -> None:
        self._say_once(f"trouble: {trouble}")
        if self.episode.trouble != str(trouble):
            self.episode.trouble = str(trouble)
            with suppress(OSError):
                self._save()

    def _look(self) -> View:
        """Look at the cluster, and remember what this guard needs to know after a failover."""
        view, now = self.site.look(), time.monotonic()
        self._discount_stall(view, now)
        self._track_failover(view, now)
        self._record_standby(view)
        self._track_peers_loans(view)
        return view

    def _discount_stall(self, view: View, now: float) -> None:
        """Leave the time in which no ResourceManager answers out of the wait for the other guard's loan.

        That guard cannot lend meanwhile, so this time does not show it to be dead.
        """
        if view.nodes is None and self._unlent_since is not None:
            self._unlent_since += now - max(self._looked_at, self._unlent_since)
        self._looked_at = now

    def _track_failover(self, view: View, now: float) -> None:
        # A look without an answer is no failover, or a busy ResourceManager would keep the hold for ever.
        if view.nodes is not None and self._active != (view.url, view.started):
            self._active = (view.url, view.started)
            self._failed_over_at, self._unlent_since = now, None

    def _record_standby(self, view: View) -> None:
        if view.own_state == "STANDBY" and not self.episode.was_standby:
            self.episode.was_standby = True
            with suppress(OSError):
                self._save()

    def _track_peers_loans(self, view: View) -> None:
        """Keep track of the loans that this guard would inherit in a failover.

        A lender may register last with the newly active ResourceManager, and must be waited for.
        """
        if view.nodes is None:
            return
        if view.own_state == "ACTIVE":
            self._record_peers_loans_as_own()
        else:
            new = [loan for loan in self._known_loans(view.nodes) if loan not in self._peers_loans]
            self._set_peers_loans([loan for loan in self._peers_loans + new if not loan.is_void(view.nodes)])
        if view.own_state != "ACTIVE" or self._follows_a_standbys_guard:
            self._suspect_lenders(view.nodes)

    def _suspect_lenders(self, nodes: Sequence[ClusterNode]) -> None:
        """Note the nodes of unknown size that seem to have the other guard's loan.

        Only the active one's guard lends, so a node that first shows while this one is active has its real size.
        A guard that was started anew cannot tell when a node first showed.
        """
        if self.episode.has_peer:
            for node in loans.possible_lenders(nodes, self.wanted, self.fleet, self._known_loans(nodes)):
                self._suspected_lenders.add(node.id)
                self._say_once(f"{node.id} does not count: it seems to have the other guard's loan, and no known size")

    def _inherit_loans(self) -> None:
        self.episode.loans += [loan for loan in self._peers_loans if loan not in self.episode.loans]

    def _record_peers_loans_as_own(self) -> None:
        """Move them into the episode's record. With a full disk they stay in their own file, for a later guard."""
        if self._peers_loans:
            self._inherit_loans()
            with suppress(OSError):
                self.site.save(self.episode)
                self._set_peers_loans([])

    def _set_peers_loans(self, in_force: list[TemporaryResize]) -> None:
        """Remember them on disk, since `leave` may replace this guard while no ResourceManager can show them."""
        if in_force != self._peers_loans:
            self._peers_loans = in_force
            with suppress(OSError):
                self.site.save_peers_loans(in_force)

    def hold(self) -> None:
        site, episode = self.site, self.episode
        self._save()
        if site.scheduler != MUTABLE:
            site.set_file_hold(is_on=True)
        view = site.look()
        is_active = view.own_state == "ACTIVE" and view.nodes is not None
        if not (is_active or view.own_state == "STANDBY") and site.is_running():
            raise Trouble("the ResourceManager runs, and does not answer; try again")
        if is_active:
            if site.scheduler == MUTABLE:
                site.store_limit(view, site.stored_limit(view).with_hold(episode.old_limit))
            else:
                site.refresh()
            episode.held_from = episode.held_from or int(time.time() * 1000)
        if episode.cause == ENTER and view.started is not None:
            episode.old_start = view.started
        self._save()
        site.log(f"entered safe mode ({episode.cause}, by {episode.by}), for at most {episode.timeout} s")

    def wait(self) -> None:
        """Watch the cluster until there is a reason to leave safe mode."""
        episode = self.episode
        # Not by the wall clock, which may be set.
        deadline = time.monotonic() + min(episode.deadline - time.time(), episode.timeout)
        while not episode.leaving:
            try:
                view = self._look()
                if view.nodes is not None and view.started != episode.old_start and not episode.has_seen_new_start:
                    episode.has_seen_new_start, episode.deadline = True, int(time.time()) + episode.timeout
                    deadline = time.monotonic() + episode.timeout
                    self._save()
                episode.leaving = self._reason_to_leave(view)
                if not episode.leaving and time.monotonic() < deadline:
                    self._keep_loan(view)
            except (Trouble, OSError) as trouble:
                self._note(trouble)
            if not episode.leaving and time.monotonic() >= deadline:
                episode.leaving = f"the timeout of {episode.timeout} s has passed"
            time.sleep(0 if episode.leaving else _PAUSE)

    def _known_loans(self, nodes: Sequence[ClusterNode]) -> list[TemporaryResize]:
        """List this guard's loans, and those of the other ResourceManager's guard.

        After a failover, the guard that lent may be gone with its host.
        """
        episode = self.episode
        return [*episode.loans, *(loans.peers_loans(nodes, self.wanted, self.fleet) if episode.has_peer else ())]

    def _real_sizes(self, view: View) -> dict[str, Amounts]:
        nodes = view.nodes or ()
        return loans.real_sizes(nodes, self.wanted, self.fleet, self._known_loans(nodes), self._suspected_lenders)

    def _reason_to_leave(self, view: View) -> str | None:
        episode = self.episode
        if self.site.scheduler != MUTABLE and not self.site.file_has_hold():
            return "someone has taken the hold out of the scheduler's file"
        if view.nodes is None:
            return None
        if self.site.scheduler == MUTABLE and view.own_state == "ACTIVE" and not self.site.stored_limit(view).holds:
            return "the hold is no longer in the scheduler's store"
        if episode.cause == START and view.own_state == "STANDBY":
            return "this ResourceManager is on standby, and another is active"
        if not episode.threshold or (episode.cause == RESTART and not episode.has_seen_new_start):
            return None
        parts = progress(episode.threshold, self._real_sizes(view), self.fleet)
        told = ", ".join(f"{part.what} {part.present} of {part.needed}" for part in parts)
        self._threshold_was_met = all(part.is_met for part in parts)
        return f"the threshold is met: {told}" if self._threshold_was_met else None

    def _keep_loan(self, view: View) -> None:
        if view.nodes is None:
            return
        if view.own_state != "ACTIVE":
            self._hand_over(view.nodes)
            return
        known = self._known_loans(view.nodes)
        real = [replace(node, total=loans.true_size(node, known)) for node in view.nodes]
        if loans.new_loan(real, self.wanted) is None:
            self._take_back(view.nodes, known)
        elif (loan := loans.new_loan(view.nodes, self.wanted)) and self._may_lend(view):
            self.episode.loans = loans.without_ended(self.episode.loans, loan.node_id, view.nodes)
            self._record(loan)
            self._resize(next(node for node in view.nodes if node.id == loan.node_id), loan, is_lent=True)

    def _hand_over(self, nodes: Sequence[ClusterNode]) -> None:
        """Take back this guard's loans, since the ResourceManager that is now active may have no hold.

        If it has one, its guard makes the very same loan, which must stay. So a loan that has ended leaves the record.
        """
        episode = self.episode
        if self._take_back(nodes, episode.loans):
            nodes = self.site.look().nodes or ()
        # After an armed start the other one has no hold, and no guard that could see to a loan that shows again.
        if episode.cause != START and any(loan.is_void(nodes) for loan in episode.loans):
            episode.loans = [loan for loan in episode.loans if not loan.is_void(nodes)]
            episode.was_standby = True
            self._save()

    def _may_lend(self, view: View) -> bool:
        """Say whether a node may be resized now.

        Only while nothing can be allocated: the hold does not bind an application from before it.
        """
        episode = self.episode
        if episode.has_seen_new_start:
            return True
        if episode.held_from and not self.site.has_applications_from_before(view, episode.held_from):
            return True
        self._say_once("nothing is lent while applications from before the hold run")
        return False

    def _record(self, loan: TemporaryResize) -> None:
        if loan not in self.episode.loans:
            self.episode.loans.append(loan)
        self._save()

    def _take_back(self, nodes: Sequence[ClusterNode], known: Sequence[TemporaryResize]) -> bool:
        """Take back the loans that are in force, and say whether there was one."""
        for node in nodes:
            for loan in known:
                if node.state.is_admitted and loan.shows_on(node):
                    self._record(loan)
                    self._resize(node, loan, is_lent=False)
                    return True
        return False

    def _resize(self, node: ClusterNode, loan: TemporaryResize, *, is_lent: bool) -> None:
        self.site.resize(node, loan.lent if is_lent else loan.before)
        # The ResourceManager answers before it has acted.
        for _ in range(20):
            if any(map(loan.shows_on, self.site.look().nodes or ())) == is_lent:
                told = ", ".join(f"{name}={amount}" for name, amount in loan.lent.items())
                self.site.log(f"lent {told} to {node.id}" if is_lent else f"took the loan back from {node.id}")
                return
            time.sleep(0.2)
        raise Trouble(f"the ResourceManager does not show the new size of {node.id}")

    def release(self, patience: float | None) -> bool:
        """Take back the loans, and then lift the hold.

        Give False if `patience` ran out. Without `patience`, a cluster is never left parked.
        """
        episode, began = self.episode, time.monotonic()
        self._is_leaving_by_hand, episode.trouble = patience is not None, None
        # A second `leave` is the operator's word that a lender which is out of touch will not return.
        gives_up = self._is_leaving_by_hand and episode.is_released
        self._save()
        self._say_once(f"leaving safe mode: {episode.leaving}")
        if not episode.is_released:
            if not self._until(lambda: self._has_no_loan(time.monotonic() - began), patience):
                return False
            if not self._until(lambda: self._lift_hold(time.monotonic() - began), patience):
                return False
            episode.is_released = True
            self._save()
        # A lender that is out of touch brings its loan along when it returns.
        if not self._until(self._is_settled, _LINGER_SECONDS if patience is None else 0):
            hosts = ", ".join(sorted({loan.host for loan in episode.loans}))
            remedy = "restart its NodeManager before it returns, then leave again"
            self._note(Trouble(f"the jobs are released, but the lender {hosts} is out of touch; {remedy}"))
            if not gives_up:
                return False
        self.site.log("left safe mode")
        self.site.save(None, episode.leaving)
        return True

    def _until(self, step: Callable[[], bool], seconds: float | None) -> bool:
        began = time.monotonic()
        while True:
            try:
                if step():
                    return True
            except (Trouble, OSError) as trouble:
                self._note(trouble)
            waited = time.monotonic() - began
            if seconds is not None and waited >= seconds:
                return False
            time.sleep(_PAUSE if waited < 60 else 5)

    def _has_no_loan(self, waited: float) -> bool:
        view = self._look()
        if view.nodes is not None and view.own_state != "ACTIVE" and self.episode.loans:
            self._hand_over(view.nodes)
            view = self.site.look()
        own = self.episode.loans
        if view.nodes is None:
            # A loan outlives the ResourceManager, so the hold must too.
            return not (own or self._peers_loans)
        while self._take_back(
            view.nodes or (), self._known_loans(view.nodes or ()) if view.own_state == "ACTIVE" else own
        ):
            view = self.site.look()
        return view.nodes is not None and not self._awaits_lender(view.nodes, waited)

    def _awaits_lender(self, nodes: Sequence[ClusterNode], waited: float) -> bool:
        """Say whether a lender may yet register. Its time starts over when another ResourceManager becomes active."""
        listed = {node.id for node in nodes}
        is_absent = any(loan.node_id not in listed and not loan.is_void(nodes) for loan in self.episode.loans)
        return is_absent and min(waited, time.monotonic() - self._failed_over_at) < _REGISTER_SECONDS

    def _lift_hold(self, waited: float) -> bool:
        site = self.site
        if site.scheduler == MUTABLE:
            return self._restore_limit(waited)
        site.set_file_hold(is_on=False)
        view = site.look()
        if view.own_state == "ACTIVE":
            site.refresh()
            return True
        # One that is becoming active has read the hold, and says STANDBY until its recovery has ended.
        return (view.own_state == "STANDBY" and view.nodes is not None) or not site.is_running()

    def _restore_limit(self, waited: float) -> bool:
        """Lift a hold in a mutable store, which all ResourceManagers share."""
        site, view = self.site, self._look()
        if view.nodes is None:
            return False
        stored = site.stored_limit(view)
        if stored.holds:
            if view.own_state != "ACTIVE" and not self._may_lift_for_peer(view.nodes, waited):
                return False
            # Whoever lifts the hold must see to a lender that is out of touch.
            self._inherit_loans()
            if self._take_back(view.nodes, self._known_loans(view.nodes)) or self._awaits_lender(view.nodes, waited):
                return False
        if (lifted := stored.without_hold(self.episode.old_limit)) != stored:
            site.store_limit(view, lifted)
        return True

    def _may_lift_for_peer(self, nodes: Sequence[ClusterNode], waited: float) -> bool:
        """Say whether a standby may lift the hold, which the active one's guard should.

        If that guard lived, it would lend again just as the parked jobs start. So its loan must first stay away.
        """
        self.episode.was_standby, now = True, time.monotonic()
        admitted = [node for node in nodes if node.state.is_admitted]
        lent = [loan for loan in self._known_loans(nodes) if any(map(loan.shows_on, admitted))]
        if now < self._peers_turn_ends or (waited < _REGISTER_SECONDS and not self._is_leaving_by_hand):
            return False
        if self._unlent_since is None:
            while self._take_back(nodes, lent):
                nodes = self.site.look().nodes or ()
            self._unlent_since = time.monotonic()
            return False
        if not lent:
            return now - self._unlent_since >= _LEND_SECONDS
        self._unlent_since, self._peers_turn_ends = None, now + self.episode.timeout
        self.episode.loans = [loan for loan in self.episode.loans if loan not in lent]
        self._save()
        self._say_once("the loan is back, so the hold is left to the active ResourceManager's guard")
        if self._is_leaving_by_hand:
            raise LeftToPeer
        return False

    def _is_settled(self) -> bool:
        view, own = self.site.look(), self.episode.loans
        if view.nodes is None:
            return not own
        if self._take_back(view.nodes, own):
            return False
        if self._threshold_was_met:
            gone = [node.host for node in view.nodes if node.state is YarnState.DECOMMISSIONED]
            self.site.learn(self._real_sizes(view), gone)
        return all(loan.is_void(view.nodes) for loan in own)
