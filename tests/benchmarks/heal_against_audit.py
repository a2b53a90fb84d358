"""How long heal takes on a healthy fleet, against the audit, in one run."""

import statistics
import time

from tests.lab.operating import changed, play, running
from tests.lab.yarn import Node

ROUNDS = 3
# More NodeManagers than these would make the benchmark one of Java.
RUNNING, STOPPED = 3, 21


def main():
    with running(*[Node(gpus=8)] * RUNNING, *[Node(gpus=8, start=False)] * STOPPED, systemd=False) as cluster:
        play(cluster, "heal", heal_enabled=True)
        for count in (RUNNING, RUNNING + STOPPED):
            seconds = {"audit": [], "heal": []}
            limit = ",".join(host.name for host in cluster.nodemanagers[:count])
            for _ in range(ROUNDS):
                for name, times in seconds.items():
                    began = time.monotonic()
                    output = play(cluster, name, "--limit", limit, heal_enabled=True, fail_on="never")
                    times.append(time.monotonic() - began)
                    assert not changed(output), output
            audit, heal = map(statistics.median, seconds.values())
            print(f"{count} hosts: audit {audit:.1f} s, heal {heal:.1f} s, ratio {heal / audit:.2f}", flush=True)


if __name__ == "__main__":
    main()
