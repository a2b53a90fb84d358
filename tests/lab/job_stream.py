"""A steady stream of GPU jobs, and a watch on the GPUs on offer that takes no playbook's word."""

import threading
import time
from contextlib import contextmanager, suppress

from .yarn import SubmissionRejected

_ENDED = ("FINISHED", "FAILED", "KILLED")


class JobStream:
    """Two jobs run at all times. Their tasks have one GPU each, and no job's master takes a lost task well."""

    def __init__(self, cluster, tasks=8, seconds=6):
        self._cluster, self._shape = cluster, {"gpus": 1, "containers": tasks, "seconds": seconds}
        self.jobs, self.rejections = [], []

    def step(self):
        if sum(job.state() not in _ENDED for job in self.jobs[-4:]) < 2:
            try:
                self.jobs.append(self._cluster.submit(**self._shape))
            except SubmissionRejected as rejection:
                self.rejections.append(str(rejection))

    def losses(self):
        """Wait for every job, and give what went wrong."""
        endings = [(job, job.wait(180)) for job in self.jobs]
        lost = [f"{job.id} {ending}: {job.report()['diagnostics']}" for job, ending in endings if ending != "SUCCEEDED"]
        tasks = [(job, task) for job in self.jobs for task in job.containers()]
        killed = [f"{task.id} was killed" for job, task in tasks if not (job.directory / f"ended-{task.id}").exists()]
        return [*self.rejections, *lost, *killed]


class BudgetWatch:
    """A node counts as wholly out if its daemon does not run, or the ResourceManager offers none of its GPUs."""

    def __init__(self, cluster):
        self._cluster, self.most_out, self.looks = cluster, 0, 0
        # The nodes, in the order in which they were first seen out.
        self.order = []

    def step(self):
        listed, out = self._cluster.nodes_at_rm(), 0
        for host in self._cluster.nodemanagers:
            node = listed.get(host.name)
            # After a failover a node is not listed until it has registered again.
            offered = (
                0 if host.pid is None else len(host.gpus) if node is None else node.gpus * (node.state == "RUNNING")
            )
            out += len(host.gpus) - offered
            self.order += [host.name] if not offered and host.name not in self.order else []
        self.most_out, self.looks = max(self.most_out, out), self.looks + 1


@contextmanager
def repeating(worker, pause):
    """Call its `step` again and again. An error in that fails the test."""
    is_over, errors = threading.Event(), []

    def repeat():
        try:
            while not is_over.is_set():
                # A daemon may go away in the middle of a reply.
                with suppress(ConnectionError):
                    worker.step()
                time.sleep(pause)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield worker
    finally:
        is_over.set()
        thread.join()
    assert not errors, errors
