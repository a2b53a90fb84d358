"""A variable after -e that no task reads."""

import pytest

from plugins.plugin_utils._ansible.misspelt import misspelt_lines


@pytest.mark.parametrize(
    ("name", "meant"),
    [("gpufleet_end_holders", "gpufleet_end_holder"), ("gpufleet_expected_drivers", "gpufleet_expected_driver")],
)
def test_a_near_miss_is_named(name, meant):
    ((text, _),) = misspelt_lines([name])

    assert text.endswith(f"Did you mean {meant}?")


def test_our_names_and_a_sites_own_are_left_alone():
    assert list(misspelt_lines(["gpufleet_target", "gpufleet_nodemanagers", "gpufleet_site_rack", "force"])) == []
