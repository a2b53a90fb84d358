"""A seed chooses the faults and their moments, for each act of a story."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from tests.lab.operating import finish

from .checker import present_violations
from .faults import FAULTS, Rival
from .recovery import begin, check, outlast_leases, run_again
from .stories import STORIES
from .tripwire import LAUNCH, Tripwire, cut_ssh, kill_controller

# A transaction goes through its phases within about this time of its launch.
_LATEST_SECONDS = 6


def survive_seed(cluster, name, seed):
    random, story = Random(seed), STORIES[name]
    for turn, act in enumerate(story):
        began = time.monotonic()
        suitable = [kind for kind in FAULTS if kind.suits(act)]
        # In turn, so that every few seeds have each kind.
        kinds = {suitable[(2 * seed + turn) % len(suitable)], *random.sample(suitable, random.choice([0, 1]))}
        # A rival would have to sit out the dead run's lease.
        blow = None if Rival in kinds else random.choice([None, None, kill_controller, cut_ssh])
        begin(cluster, act)
        survive(cluster, act, [kind(cluster, act, random) for kind in FAULTS if kind in kinds], blow, random)
        print(f"seed {seed}: {act.name} is whole ({time.monotonic() - began:.0f} s)", flush=True)


def survive(cluster, act, faults, blow, random):
    with Tripwire(cluster).laid() as tripwire, ThreadPoolExecutor() as pool:
        strikes = {}

        def set_off(fault, delay, *_):
            strikes[fault] = pool.submit(lambda: (time.sleep(delay), fault.strike()))

        for fault in faults:
            step, delay = _moment(act, random)
            print(f"{act.name}: {fault.name}, {delay:.1f} s after step {step}", flush=True)
            if step == 0:
                set_off(fault, 0)
            else:
                tripwire.after_step(step, partial(set_off, fault, delay))
        if blow:
            tripwire.after_step(step := random.randint(1, _fewest_steps(act)), blow)
            print(f"{act.name}: {blow.__name__} after step {step}", flush=True)
        tripwire.process = act.start(cluster)
        outputs = [finish(tripwire.process)]
        # A run that an earlier fault has ended leaves the later one to meet its remains.
        for fault in faults:
            if fault not in strikes:
                set_off(fault, 0)
            strikes[fault].result()

    print(f"{act.name}: exit status {tripwire.process.returncode} after {len(tripwire.steps)} steps", flush=True)
    if Rival not in map(type, faults):
        outlast_leases(cluster)
    for fault in faults:
        fault.mend(outputs[0])
    _override_again(cluster)
    if tripwire.process.returncode or present_violations(cluster):
        cluster.age_heals_failures()
        cluster.may_retry = True
        outputs.append(run_again(cluster, act))
        _override_again(cluster)
    check(cluster, *outputs)


def _fewest_steps(act):
    return 12 if act.uses_ledger else 2


def _moment(act, random):
    """Mostly while a transaction runs, since that is when daemons are down and files half changed."""
    delay = random.uniform(0, _LATEST_SECONDS)
    return random.choice([(0, 0), (random.randint(1, _fewest_steps(act)), 0), *[(LAUNCH, delay)] * 3])


def _override_again(cluster):
    for host in list(cluster.crashed):
        if (
            host.pid
            and host.at_rm().state == "RUNNING"
            and not (cluster.goal.in_safe_mode or cluster.goal.drained or cluster.goal.shrunk)
        ):
            cluster.override(host)
            cluster.crashed.remove(host)
