"""Watches, all the time, for what a look afterwards would miss."""

import json
import threading
from collections import Counter

from tests.lab.yarn.processes import is_alive

_PAUSE_SECONDS = 0.2


class Monitor:
    def __init__(self, cluster, *, excused_gpu):
        """The fence of `excused_gpu` is for a fault, so it costs no budget."""
        self._cluster, self._excused_gpu = cluster, excused_gpu
        self.jobs = [cluster.long_job, cluster.flow]
        self.finished = 0
        self._complaints = []
        self._most_out = 0
        # Each task's record, with its pid and every GPU that it could ever open: a fence hides one from its holder.
        self._live = {}
        self._gone = set()
        self._lock = threading.Lock()
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_over.set()
        self._thread.join()

    def take_findings(self):
        """Since the last time: what went wrong, and the most working GPUs that were out at once."""
        assert self._thread.is_alive()
        self._look()
        with self._lock:
            testimony = list(dict.fromkeys(self._complaints)), self._most_out
            self._complaints, self._most_out = [], 0
        return testimony

    def _watch(self):
        while not self._is_over.wait(_PAUSE_SECONDS):
            self._look()

    def _look(self):
        with self._lock:
            self._follow_tasks()
            self._most_out = max(self._most_out, self._gpus_out())

    def _follow_tasks(self):
        for record in (path for job in self.jobs for path in job.directory.glob("container_*")):
            if record not in self._gone:
                role, _, pid, *minors = record.read_text().split()
                if role == "task":
                    self._live.setdefault(record, (int(pid), set()))[1].update(map(int, minors))
        # After the reading, so that all which are left have lived at one moment.
        for record, (pid, minors) in list(self._live.items()):
            if minors & self._cluster.standing_fences:
                self._complaints.append(f"{record.name} could open the fenced GPU")
            if not is_alive(pid):
                self._bury(record)
        holders = Counter(minor for _, minors in self._live.values() for minor in minors)
        self._complaints += [f"GPU {minor} was held twice" for minor, count in holders.items() if count > 1]

    def _bury(self, record):
        del self._live[record]
        self._gone.add(record)
        if record.with_name(f"ended-{record.name}").exists():
            self.finished += 1
        else:
            self._complaints.append(f"{record.name} was killed")

    def _gpus_out(self):
        """By the nodes' own records and the exclude files, since the ledger is what is on trial."""
        excluded = {word for rm in self._cluster.resourcemanagers for word in rm.exclude_file.read_text().split()}
        count = 0
        for host in self._cluster.nodemanagers:
            marks = marks_of(host)
            fenced = set(marks.get("fences", ()))
            is_whole = host.address in excluded or any(map(marks.get, ("withdrawal", "unhealthy", "waiting")))
            is_whole |= (host.state_dir / "shrunk.json").exists()
            count += len(({gpu.uuid for gpu in host.gpus} if is_whole else fenced) - (fenced & {self._excused_gpu}))
        return count


def marks_of(host):
    """Empty if the record is missing or damaged."""
    try:
        return json.loads((host.state_dir / "node.json").read_text())["marks"]
    except (FileNotFoundError, ValueError):
        return {}
