"""`make demo`: on real YARN a GPU fails, heal fences it, the other jobs finish, it recovers, and heal returns it."""

import re

from .gpus import ECC_FAULT
from .operating import play, running
from .yarn import Node

# Minutes apart in real life, and at once here.
IMPATIENT = {"heal_enabled": True, "heal_clean_sweeps": 2, "heal_clean_seconds": 0, "heal_confirm_seconds": 0}


def tell_story(cluster, say):
    """What the ResourceManager counted at each turn, and how the jobs ended."""
    node, counts = cluster.node, []

    def heal():
        play(cluster, "heal", **IMPATIENT)
        counts.append(node.at_rm().gpus)
        summary = re.search(r"^Heal: .*?\n\n", cluster.output, re.MULTILINE | re.DOTALL)[0].strip()
        say("$ ansible-playbook gpufleet.yarn.heal", *summary.splitlines(), f"YARN now counts {counts[-1]} GPUs.")

    jobs = [cluster.submit(gpus=1).wait_running() for _ in range(2)]
    say(f"Two jobs run on {node.name}, each on one of its four GPUs.")
    heal()

    node.gpus[2].values = ECC_FAULT
    node.apply()
    say("GPU 2 gets uncorrectable memory errors. YARN does not notice, and would give it to the next job.")
    heal()

    jobs.append(cluster.submit(gpus=1).wait_running())
    opens = jobs[-1].containers()[0].minors
    isolation = f"can open only /dev/nvidia{opens[0]}" if cluster.real_cgroups else "gets a healthy GPU"
    endings = [job.wait() for job in [job.release() for job in jobs]]
    say(f"A third job {isolation}. The jobs end: {', '.join(endings)}.")

    node.gpus[2].values = {}
    node.apply()
    say("Someone resets GPU 2. Heal wants proof, and two clean sweeps.")
    heal()
    heal()
    return counts, opens, endings


def main():
    print("Starting a ResourceManager and a NodeManager. The first time, Maven fetches Hadoop.", flush=True)
    with running(Node()) as cluster:
        tell_story(cluster, lambda first, *rest: print("\n" + "\n    ".join([first, *rest]), flush=True))


if __name__ == "__main__":
    main()
