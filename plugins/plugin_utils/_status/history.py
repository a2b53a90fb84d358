"""Reads the history from the ResourceManagers' hosts, and picks out that of some nodes or cards."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...module_utils._gpu.model import bus_id
from ...module_utils._shell import OUTPUT_LIMIT, STEP_SECONDS, command, excerpt
from .._observe.channel import functions
from .._observe.daemon_user import DaemonUser
from .._records.history import DIRECTORY, Capacity, Card, Event, Kind, read_line
from .._records.ledger import Entry
from .._records.node import timestamp

# What the lines have that the figures come from.
FIGURE_WORDS = ('"on_offer":', '"seconds_since_fault":', f'"kind":"{Kind.DROPPED}"')
_MOST_INDEX_DIGITS = 3


@dataclass(frozen=True)
class Lines:
    """Some lines of the history, the oldest first."""

    each: tuple[Event | Capacity, ...] = ()
    # What the reader should know is lacking.
    gaps: tuple[str, ...] = ()

    @property
    def events(self) -> list[Event]:
        return [line for line in self.each if isinstance(line, Event)]

    @property
    def capacities(self) -> list[Capacity]:
        return [line for line in self.each if isinstance(line, Capacity)]


def read_lines(user: DaemonUser, state_dir: str, words: Sequence[str], most: int | None = None) -> Lines:
    """Read the lines that have any of these words, in any case. The host searches, so only those lines travel."""
    limit = ("-n", most) if most else ("-c", OUTPUT_LIMIT)
    search = command(
        "bounded", STEP_SECONDS, "section", "lines", "search_history", f"{state_dir}/{DIRECTORY}", *limit, *words
    )
    reply = user.run(functions("history") + search).get("lines")
    if reply is None or reply.status != 0:
        cause = excerpt(reply.text) if reply and reply.status else f"it took more than {STEP_SECONDS} s"
        return Lines(gaps=(f"{state_dir}/{DIRECTORY} cannot be read on some host: {cause}",))
    is_cut = len(reply.body) >= OUTPUT_LIMIT
    lines = [read_line(text) for text in reply.text.splitlines()[is_cut:]]
    gaps = {
        "only its newest 8 MiB were read; ask for fewer nodes": is_cut,
        f"{lines.count(None)} of its lines are damaged, or from a newer release": None in lines,
    }
    return Lines(tuple(filter(None, lines)), tuple(text for text, is_so in gaps.items() if is_so))


def merged(copies: Iterable[Lines]) -> Lines:
    """Join the hosts' copies. Each has the lines of the writes that have reached it."""
    copies = list(copies)
    lines = {(line.sequence, line): line for copy in copies for line in copy.each}
    gaps = dict.fromkeys(gap for copy in copies for gap in copy.gaps)
    return Lines(tuple(sorted(lines.values(), key=lambda line: line.sequence)), tuple(gaps))


def full_days(events: Iterable[Event], start: int) -> Iterator[str]:
    for event in (each for each in events if each.kind == Kind.DROPPED and each.time >= start):
        yield f"events were dropped from {timestamp(event.time)} to the end of that day, since its file was full"


def host_word(name: str) -> str:
    return f'"host":{json.dumps(name)}'


def is_place(name: str) -> bool:
    """Say whether this names a GPU by its index or its slot, which mean something only on one node."""
    return (name.isdecimal() and len(name) <= _MOST_INDEX_DIGITS) or _address(name) is not None


def _address(name: str) -> str | None:
    return bus_id(name) or bus_id(f"0000:{name}")


def names_card(name: str, uuid: str, card: Card) -> bool:
    if is_place(name):
        return name == str(card.index) or (_address(name) or "") == card.pci_bus_id
    return name.lower() in (uuid.lower(), uuid.lower().removeprefix("gpu-"), (card.serial or uuid).lower())


def of_cards(events: Sequence[Event], places: Iterable[tuple[str, str]]) -> Iterator[Event]:
    """Give the events of these cards, each with a node that has had it, and those of that node while it was there."""
    moves = (each for each in reversed(events) if each.kind in (Kind.CARD_ADDED, Kind.CARD_REMOVED))
    first_move = {(each.host, each.gpu): each.kind for each in moves}
    is_there = {place: first_move.get(place) != Kind.CARD_ADDED for place in places}
    for event in events:
        if event.host and event.gpu and (place := (event.host, event.gpu)) in is_there:
            is_there[place] = event.kind != Kind.CARD_REMOVED
            yield event
        elif event.gpu is None and any(is_so for (host, _), is_so in is_there.items() if host == event.host):
            yield event


def earlier_events(entries: Iterable[Entry], events: Sequence[Event]) -> Iterator[Event]:
    """Give the last events that the ledger has of each node, from before its history began."""
    first = {event.host: event.time for event in reversed(events)}
    for entry in entries:
        for old in entry.memory.history:
            if entry.name not in first or old.time < first[entry.name]:
                yield Event(Kind.EARLIER, old.text, entry.name, time=old.time)
