"""The hold goes into a scheduler's file and out again, and leaves no trace."""

import xml.etree.ElementTree as ET

import pytest

from plugins.module_utils._safe_mode.hold import CAPACITY, FAIR, KEY, StoredLimit, has_hold, with_hold, without_hold
from tests.lab.hadoop_files import site_xml

NAMED_ROOT = (
    "<allocations>\n  <queue name='ROOT'>\n    <maxRunningApps>9</maxRunningApps>\n  </queue>\n</allocations>\n"
)
BARE = '<allocations>\n  <queue name="a"/>\n  <queueMaxAppsDefault>9</queueMaxAppsDefault>\n</allocations>'
SAVED_AS = [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")]


@pytest.mark.parametrize("save", SAVED_AS)
@pytest.mark.parametrize(
    ("scheduler", "text", "limits"),
    [
        (CAPACITY, site_xml({KEY: 9}), "property/value"),
        (FAIR, NAMED_ROOT, "queue/maxRunningApps"),
        (FAIR, BARE, "queueMaxAppsDefault"),
    ],
)
def test_it_comes_after_the_operators_limit(scheduler, text, limits, save):
    before = save(text)

    held = with_hold(scheduler, before)

    assert [element.text for element in ET.fromstring(held).findall(limits)] == ["9", "0"]
    assert (has_hold(before), has_hold(held), with_hold(scheduler, held)) == (False, True, held)
    assert without_hold(held) == before


def test_it_is_found_after_a_tool_has_rewritten_the_file():
    rewritten = ET.tostring(ET.fromstring(with_hold(CAPACITY, site_xml({KEY: 9}).encode())))

    assert [element.text for element in ET.fromstring(without_hold(rewritten)).iter("value")] == ["9"]


@pytest.mark.parametrize("limit", [None, "7"])
def test_a_store_gives_the_operators_limit_back_to_any_guard(limit):
    held = StoredLimit(limit).with_hold(limit)

    assert (held.holds, held.with_hold("0")) == (True, held)
    assert held.without_hold("an outdated record") == StoredLimit(limit)


def test_the_hold_of_a_release_that_left_no_limit_in_the_store_goes_by_the_guards_record():
    held = StoredLimit("0")

    assert held.without_hold("7") == held.with_hold("7").without_hold(None) == StoredLimit("7")
    assert held.with_hold("0").without_hold("7") == StoredLimit("7")
    assert held.with_hold("0").without_hold("0") == held


def test_a_limit_that_the_operator_sets_during_the_hold_stays():
    changed = StoredLimit("20", old_limit="7")

    assert changed.without_hold("7") == changed.with_hold("7").without_hold("7") == StoredLimit("20")
