"""The lock on one host's ledger."""

import re

from plugins.plugin_utils._ledger.store import LEASE_SECONDS, LedgerStore
from tests.lab import local
from tests.lab.setups import Master


def test_a_run_that_waits_for_the_lock_says_for_how_long(directory):
    master, told = Master(directory), []
    state_dir = str(master.root / "var/lib/gpufleet")
    first, second = (LedgerStore(local.shell_of(master), state_dir, run) for run in ("first", "second"))
    first.lock(told.append)

    def tell(text):
        told.append(text)
        first.release()

    second.lock(tell)

    (text,) = told
    assert 0 < int(re.search(r"the lock ends in (\d+) s$", text)[1]) < LEASE_SECONDS
    assert (master.root / "var/lib/gpufleet/ledger.lease").read_text().startswith("second ")
