"""Before a fault and after it: the next run, the time that passes, and the check."""

from tests.lab.operating import finish
from tests.lab.yarn import processes, wait_for

from .checker import is_changing, violations


def begin(stage, act):
    act.set_scene(stage)
    stage.age_claims()
    stage.expired_runs = stage.claims() if act.uses_ledger else set()


def await_transactions(stage):
    wait_for(lambda: not any(map(is_changing, stage.hosts.values())), "the transactions to end", 400)


def await_orphans(tripwire):
    """Until the worker processes of a killed ansible-playbook have ended by themselves."""
    wait_for(lambda: not any(map(processes.is_alive, tripwire.orphans)), "the worker processes to end")


def outlast_leases(stage):
    """Spares the next run its wait of 90 s, in which a transaction on a ResourceManager's host would have ended."""
    if any((rm.state_dir / "ledger.lease").exists() for rm in stage.resourcemanagers):
        await_transactions(stage)
        stage.age_leases()


def run_again(stage, act):
    """At once, though the last run's transaction may go on, and its claim still counts."""
    stage.dead_runs = stage.claims() - stage.expired_runs
    process = act.start(stage)
    output = finish(process)
    assert process.returncode == 0, f"the next run failed: {output}"
    return output


def check(stage, *outputs):
    stage.dead_runs -= stage.expired_runs
    found = violations(stage)
    assert not found, "\n\n".join(["\n".join(found), *outputs])
