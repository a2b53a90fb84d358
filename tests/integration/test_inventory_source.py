"""An inventory source that is wrong, or whose cluster is down."""

import socket

import pytest


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "the connection is refused"),
        ({"swep": True}, "has no option swep; did you mean sweep?"),
        ({"rm_url": None, "rm_urls": "x"}, "did you mean rm_url?"),
        ({"rm_url": "ftp://127.0.0.1"}, "rm_url must be like"),
        ({"keytab_base64": "abcde"}, "keytab_base64 is not base64"),
    ],
)
def test_it_fails_and_names_the_cause(controller, options, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert cause in controller.inventory_error({"rm_url": f"127.0.0.1:{closed.getsockname()[1]}"} | options)
