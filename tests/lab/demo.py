"""`make demo`: a GPU fails under real Spark on YARN, and heal evicts, resets, tests and returns it by itself."""

import re

from .cuda import install_cuda
from .operating import await_operations, play, running
from .requirements import require_root
from .yarn import Node, wait_for
from .yarn.spark import start_spark

# Minutes apart in real life, and at once here.
IMPATIENT = {"heal_enabled": True, "heal_clean_sweeps": 2, "heal_clean_seconds": 0, "heal_confirm_seconds": 0}
CONSENTS = {"evict_from_failed_gpus": True, "allow_gpu_reset": True, "test_seconds": 2}


def tell_story(cluster, say):
    """The job, its executors from before the fault with the victim first, and the cluster's GPUs after each sweep."""
    counts = []

    def heal():
        play(cluster, "heal", **IMPATIENT, **CONSENTS)
        counts.append(sum(host.at_rm().gpus for host in cluster.nodemanagers))
        summary = re.search(r"^Heal: .*?\n\n", cluster.output, re.MULTILINE | re.DOTALL)[0].strip()
        say("$ ansible-playbook gpufleet.yarn.heal", *summary.splitlines(), f"YARN now counts {counts[-1]} GPUs.")
        await_operations(*cluster.nodemanagers)

    def tell_tasks(text):
        lines = [
            f"{each.container_id} on {each.host.name}, GPU {each.minor}: {each.passed} tasks passed, "
            f"{each.failed} failed{'' if each.is_alive() else '; it has ended'}"
            for each in job.executors()
        ]
        say(text, *lines)

    for host in cluster.nodemanagers:
        install_cuda(host)
    job = start_spark(cluster, executors=3)
    job.wait_running()
    victim, *others = job.executors()
    tell_tasks("A Spark job runs three executors, each on a GPU of its own.")
    heal()

    victim.host.fail_gpu(victim.minor)
    wait_for(lambda: any(each.failed > 2 for each in job.executors()), "its tasks to fail")
    tell_tasks(
        f"GPU {victim.minor} of {victim.host.name} gets memory errors. Its executor lives on, and fails each task."
    )
    heal()

    job.wait_running()
    say("Spark has replaced the executor. Its driver's log says why:", *re.findall(r"gpufleet: .*", job.log())[:1])
    for _ in range(3):
        heal()
    tell_tasks("The GPU is back in service, and the other executors have run all the while.")
    survivors = [each for each in others if each.is_alive()]
    job.release()
    say(f"The job ends: {job.wait()}.")
    return job, victim, survivors, counts


def spark_cluster():
    require_root("for the cgroups by which an executor knows its GPU")
    return running(Node(gpus=3), Node(gpus=3))


def main():
    print("Starting a ResourceManager and two NodeManagers. The first time, Hadoop and Spark are fetched.", flush=True)
    with spark_cluster() as cluster:
        tell_story(cluster, lambda first, *rest: print("\n" + "\n    ".join([first, *rest]), flush=True))


if __name__ == "__main__":
    main()
