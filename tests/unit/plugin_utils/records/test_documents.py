"""A record of ours that is sound JSON can still be damaged."""

import pytest

from plugins.plugin_utils._hadoop.files import ConfigUnknown
from plugins.plugin_utils._observe.safe_mode_state import State
from plugins.plugin_utils._records.documents import read_as
from tests.input.samples import RECORDS


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"8.0", b"NaN"),
        (b"300", b"9" * 30),
        (b"300", b'"300"'),
        (b'"time"', b'"tim"'),
        (b'"format": 1', b'"format": true'),
    ],
)
def test_a_wrong_value(old, new):
    assert read_as(State, "f", RECORDS[State]).episode.timeout == 300
    with pytest.raises(ConfigUnknown, match="damaged"):
        read_as(State, "f", RECORDS[State].replace(old, new))
