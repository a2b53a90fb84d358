"""Time windows, as people type them."""

import calendar
from datetime import datetime, timezone
from random import Random

import pytest

from plugins.module_utils._options import OptionError
from plugins.plugin_utils._maintain.windows import Windows

# A Monday.
WEEK_BEGINS = int(datetime(2026, 1, 5, tzinfo=timezone.utc).timestamp())


def open_hours(given, zone="UTC"):
    windows = Windows.parse(given, zone)
    return [hour for hour in range(168) if windows.is_open(WEEK_BEGINS + hour * 3600)]


@pytest.mark.parametrize(
    "given",
    [
        "Fri-Sun 22:00-02:00",
        " friday - SUNDAY  22:00 \u2013 2:00 ",
        "Fri,Sat, Sun 22:00-02:00",
        ["Fri 22:00-02:00", "sat sun 22:00-02:00"],
        "Fri 22:00-02:00;Sat-Sun 22:00-02:00;",
        "- Fri 22:00-02:00\r\n- Sat-Sun 22:00-02:00\r\n",
    ],
)
def test_a_night_belongs_to_the_day_on_which_it_begins(given):
    assert open_hours(given) == [0, 1, 118, 119, 120, 121, 142, 143, 144, 145, 166, 167]


def test_days_alone_hours_alone_none_and_a_zone():
    assert open_hours("Sun-Mon") == [*range(24), *range(144, 168)]
    assert open_hours("23:00-24:00") == list(range(23, 168, 24))
    assert open_hours(None) == open_hours("") == list(range(168))
    assert open_hours("Mon 09:00-10:00", "Asia/Tokyo") == [0]


@pytest.mark.parametrize(
    "given", ["nightly", "Mon 9-17", "Mon 25:00-26:00", "Mon 10:00-10:00", "Mo", "Mon-Tue-Wed", 1320]
)
def test_anything_else_is_refused(given):
    with pytest.raises(OptionError, match="is no window"):
        Windows.parse(given, "UTC")


@pytest.mark.parametrize("zone", ["Berlin", "../etc", "Europe"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(OptionError, match="knows no zone"):
        Windows.parse("Mon", zone)


def test_a_window_is_open_for_as_long_as_it_says():
    random = Random(1)
    for _ in range(50):
        day, opens, hours = random.randrange(7), random.randrange(24), random.randrange(1, 24)
        text = f"{calendar.day_abbr[day]} {opens}:00-{(opens + hours) % 24}:00"

        assert set(open_hours(text)) == {(day * 24 + opens + hour) % 168 for hour in range(hours)}, text
