"""Sound input of each kind, and the way into each parser without a host."""

import json
from pathlib import Path

from plugins.module_utils._cluster.http import read_replies
from plugins.module_utils._cluster.view import read_cluster
from plugins.module_utils._gpu.facts import health_facts
from plugins.module_utils._gpu.health import judge
from plugins.module_utils._gpu.signal_table import Policy
from plugins.module_utils._gpu.snapshot import read_snapshot
from plugins.module_utils._safe_mode.episode import Episode, state_text
from plugins.module_utils._safe_mode.loan import TemporaryResize
from plugins.module_utils._safe_mode.threshold import Need
from plugins.plugin_utils._hadoop.configuration import Configuration
from plugins.plugin_utils._hadoop.files import Absence
from plugins.plugin_utils._hadoop.xml_reader import XmlReader
from plugins.plugin_utils._observe.safe_mode_state import State
from plugins.plugin_utils._records.ledger import Claim, Drain, Entry, Ledger
from plugins.plugin_utils._records.memory import Event, Fault, Memory, Streak
from plugins.plugin_utils._records.node import KnownGpu, Mark, Marks, Pending, Record

SITE = "yarn-site.xml"
REPLIES = Path(__file__).parents[1] / "unit/module_utils/cluster/replies"

EXECUTOR_CFG = (
    b"# site\nyarn.nodemanager.linux-container-executor.group=hadoop\nbanned.users=hdfs,yarn # ours\nmin.user.id=500\n"
    b"\n[docker]\n  module.enabled=false\n[gpu]\n  module.enabled=false\n[cgroups]\n  root=/sys/fs/cgroup\n"
)
EXCLUDE_FILES = {
    "/exclude": b"# retired\ngpu-02 gpu-03\t10.0.0.4 # disk\ngpu-05 # gpufleet\n",
    "/exclude.xml": b'<?xml version="1.0" encoding="UTF-8"?>\n<hosts>\n  <!-- retired -->\n'
    b"  <host><name>gpu-02, gpu-03</name><timeout>60</timeout></host>\n  <host><name>10.0.0.4</name></host>\n"
    b"  <host><name>gpu-05</name></host><!-- gpufleet -->\n</hosts>\n",
}

_MARK = Mark("operator", "ann@admin", "2026-01-01T00:00:00Z", "it is noisy")
_MARKS = Marks({"GPU-1": _MARK}, unhealthy=_MARK, dead=("GPU-1",), indexes={"GPU-1": 1})
RECORD = Record((KnownGpu("GPU-1", "0000:1a:00.0", "A100", "13", False, True),), Pending("now", "busy", 7), _MARKS, 3)
_MEMORY = Memory({"GPU-1": Fault(9, "boot", {"xid-48": "ECC"}, clean=Streak(1, 9))}, history=(Event(9, "fenced"),))
ENTRY = Entry("gpu-01", "", 2, ("GPU-1",), (), _MARKS, 3, Drain(_MARK, 60), {"run": Claim(9, ("GPU-1",))}, _MEMORY)
LEDGER = Ledger(2, {"gpu-01.example.org": ENTRY})
_EPISODE = Episode(
    "enter", [Need("total", "vcores", 8.0)], 300, loans=[TemporaryResize("a:1", "a", {"vcores": 8}, {"vcores": 2})]
)
RECORDS = {
    Record: RECORD.encode(),
    Ledger: LEDGER.encode(),
    State: state_text(_EPISODE, {"time": 9, "reason": "met"}).encode(),
}


def reader_of(files):
    """A `ReadFile` for /conf."""

    def read(path):
        content = files.get(path.removeprefix("/conf/"), Absence.MISSING)
        return content.encode() if isinstance(content, str) else content

    return read


def values_in(files):
    config = Configuration(XmlReader(reader_of(files), "/conf").definitions(SITE))
    return {name: config.get(name) for name in config.names()}


def gpu_facts_in(sections):
    return health_facts(judge(read_snapshot(sections), Policy(expected_gpus=4)))


def recorded_replies(version="3.4.2"):
    """By the last word of the URL."""
    replies = json.loads((REPLIES / f"{version}.json").read_text())
    names = {"nodes": "nodes-one", "scheduler": "scheduler-capacity-held"}
    return {word: replies[names.get(word, word)] for word in ("info", "nodes", "scheduler", "new-application")}


def as_curl_prints(reply):
    return f"{json.dumps(reply)}\ngpufleet-http 200 \n"


def cluster_in(outputs):
    def replay(method, urls):
        return read_replies("".join(outputs.get(url.rpartition("/")[2], "") for url in urls), "", len(urls))

    return read_cluster(replay, ["http://rm:8088"], None, live_maximum=True).facts()
