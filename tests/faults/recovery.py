"""Before a fault and after it: the next run, the time that passes, and the check."""

from tests.lab.operating import finish
from tests.lab.yarn import processes, wait_for

from .checker import is_changing, violations


def begin(cluster, act):
    act.prepare(cluster)
    cluster.age_claims()
    cluster.expired_runs = cluster.claims() if act.uses_ledger else set()


def await_transactions(cluster):
    wait_for(lambda: not any(map(is_changing, cluster.hosts.values())), "the transactions to end", 400)


def await_orphans(tripwire):
    """Until the worker processes of a killed ansible-playbook have ended by themselves."""
    wait_for(lambda: not any(map(processes.is_alive, tripwire.orphans)), "the worker processes to end")


def outlast_leases(cluster):
    """Spares the next run its wait of 90 s, in which a transaction on a ResourceManager's host would have ended."""
    if any((rm.state_dir / "ledger.lease").exists() for rm in cluster.resourcemanagers):
        await_transactions(cluster)
        cluster.age_leases()


def run_again(cluster, act):
    """At once, though the last run's transaction may go on, and its claim still counts."""
    cluster.dead_runs = cluster.claims() - cluster.expired_runs
    process = act.start(cluster)
    output = finish(process)
    assert process.returncode == 0, f"the next run failed: {output}"
    return output


def check(cluster, *outputs):
    cluster.dead_runs -= cluster.expired_runs
    found = violations(cluster)
    assert not found, "\n\n".join(["\n".join(found), *outputs])
