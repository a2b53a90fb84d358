"""The times of the week at which a rollout may begin work on a node."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ...module_utils._options import OptionError
from ...module_utils._shell import excerpt

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_DASH = "[-\u2013]"
_WINDOW = re.compile(rf"(\D*?)\s*(?:(\d{{1,2}}):([0-5]\d)\s*{_DASH}\s*(\d{{1,2}}):([0-5]\d))?")


@dataclass(frozen=True)
class Window:
    # The days on which it opens, with Monday as 0, and the minute of the day.
    days: frozenset[int]
    opens: int
    minutes: int


@dataclass(frozen=True)
class Windows:
    windows: tuple[Window, ...]
    zone: tzinfo
    text: str

    @classmethod
    def parse(cls, given: object, zone_name: str) -> Windows:
        items = given if isinstance(given, (list, tuple)) else [given or ""]
        texts = [part.strip() for item in items for part in re.split(r"[;\n]", str(item)) if part.strip()]
        try:
            zone = ZoneInfo(zone_name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            message = f"gpufleet_maintain_timezone: the controller knows no zone {excerpt(zone_name)!r}"
            raise OptionError(f"{message}; give one such as Europe/Berlin") from None
        return cls(tuple(map(_window, texts)), zone, f"{'; '.join(texts)}, {zone_name}")

    def is_open(self, now: int) -> bool:
        local = datetime.fromtimestamp(now, self.zone)
        minute = local.weekday() * _DAY_MINUTES + local.hour * 60 + local.minute
        return not self.windows or any(
            (minute - day * _DAY_MINUTES - window.opens) % (7 * _DAY_MINUTES) < window.minutes
            for window in self.windows
            for day in window.days
        )


def _window(text: str) -> Window:
    match = _WINDOW.fullmatch(text.lower().removeprefix("- ")) if len(text) <= 200 else None
    days = match and _days(match[1])
    opens, closes = (0, _DAY_MINUTES)
    if match and match[2]:
        opens, closes = int(match[2]) * 60 + int(match[3]), int(match[4]) * 60 + int(match[5])
    if not days or opens == closes or opens >= _DAY_MINUTES or closes > _DAY_MINUTES:
        raise OptionError(
            f"gpufleet_maintain_windows: {excerpt(text)!r} is no window. Give days, hours or both, such as "
            "'Mon-Fri 22:00-06:00', and put a semicolon between two windows"
        )
    return Window(frozenset(days), opens, (closes - opens) % _DAY_MINUTES or _DAY_MINUTES)


def _days(text: str) -> set[int] | None:
    days: set[int] = set()
    for part in re.sub(rf"\s*{_DASH}\s*", "-", text).replace(",", " ").split() or ["mon-sun"]:
        ends = [_day(word) for word in part.split("-")]
        first, last = ends[0], ends[-1]
        if first is None or last is None or ends[2:]:
            return None
        days |= {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return days


def _day(word: str) -> int | None:
    return next((number for number, name in enumerate(_DAYS) if len(word) >= 3 and name.startswith(word)), None)
