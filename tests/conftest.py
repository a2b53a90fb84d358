import pytest

from tests.lab.controller import Controller, scratch_directory
from tests.lab.host import Host
from tests.lab.requirements import require_program

# These tests put this machine's GPU under load, so they run only when they are named.
collect_ignore = ["hardware"]


@pytest.fixture
def directory():
    with scratch_directory() as path:
        yield path


@pytest.fixture
def host(directory):
    """A healthy worker with four GPUs, found by `auto`."""
    worker = Host(directory, "gpu-01").configure()
    yield worker
    worker.release()


@pytest.fixture
def controller(directory):
    require_program("ssh", "openssh-client")
    return Controller(directory)


@pytest.fixture
def lxml_checks(monkeypatch):
    """Every edit of an XML file in this test is checked with lxml. Counts those that were `compared`."""
    # Not at the top, so that the other tests need no lxml.
    from tests.lab.independent_parser import check_edits_with_lxml

    return check_edits_with_lxml(monkeypatch)
