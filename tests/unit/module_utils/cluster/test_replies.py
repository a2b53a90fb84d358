"""The reader, on replies recorded from real ResourceManagers. The scheduler's are cut down to the fields in use."""

import json
from pathlib import Path

import pytest

from plugins.module_utils._cluster.http import Reply
from plugins.module_utils._cluster.view import ClusterUnavailable, base_url, read_cluster
from plugins.module_utils._options import OptionError

GPU = "yarn.io/gpu"


@pytest.fixture(params=["3.3.6", "3.4.2", "3.5.0"])
def recorded(request):
    replies = json.loads((Path(__file__).with_name("replies") / f"{request.param}.json").read_text())
    return {name: json.dumps(reply) for name, reply in replies.items()} | {"version": request.param}


def read(recorded, nodes="nodes-one", scheduler="scheduler-capacity-held"):
    names = {"info": "info", "nodes": nodes, "scheduler": scheduler, "new-application": "new-application"}

    def replay(method, urls):
        return [Reply(200, recorded[names[url.rpartition("/")[2]]]) for url in urls]

    return read_cluster(replay, ["http://rm:8088"], None, live_maximum=True).facts()


def test_a_running_node(recorded):
    cluster = read(recorded)

    (node,) = cluster["nodes"]
    assert (cluster["version"], cluster["scheduler"]) == (recorded["version"], "capacity")
    assert (node["host"], node["state"], node["containers"]) == ("gpu1.example.test", "RUNNING", 1)
    assert (node["total"], node["used"][GPU], node["available"][GPU]) == (
        {"memory-mb": 8192, "vcores": 8, GPU: 4},
        1,
        3,
    )
    assert cluster["maximum_allocation"] == {"memory-mb": 8192, "vcores": 4, GPU: 4}
    assert [
        (queue["path"], queue["is_leaf"], queue["maximum_allocation"][GPU])
        for queue in sorted(cluster["queues"], key=lambda q: q["path"])
    ] == [
        ("root", False, None),
        ("root.default", True, None),
        ("root.other", True, None),
    ]


def test_the_fair_scheduler(recorded):
    cluster = read(recorded, scheduler="scheduler-fair-held")

    assert (cluster["scheduler"], [queue["path"] for queue in cluster["queues"]]) == ("fair", ["root", "root.default"])


@pytest.mark.parametrize("nodes", ["nodes-decommissioned", "nodes-excluded-after-restart"])
def test_a_node_that_is_gone_has_no_resources(recorded, nodes):
    assert [(node["state"], node["total"]) for node in read(recorded, nodes)["nodes"]] == [("DECOMMISSIONED", None)]


def test_no_nodes(recorded):
    assert read(recorded, "nodes-empty")["nodes"] == []


def test_one_that_is_still_recovering_is_not_active(recorded):
    recorded["info"] = recorded["info"].replace('"ACTIVE"', '"INITIALIZING"')

    with pytest.raises(ClusterUnavailable, match="is still starting"):
        read(recorded)


@pytest.mark.parametrize(
    "typed", ["rm", " rm:8088 ", "HTTP://rm:8088/", "http://rm:8088/cluster/nodes", "http://rm:8088/ws/v1/cluster"]
)
def test_an_address_as_people_type_it(typed):
    assert base_url(typed) == "http://rm:8088"


@pytest.mark.parametrize("typed", ["file:///etc/passwd", "http://user:secret@rm", "rm1 rm2"])
def test_other_addresses_are_refused(typed):
    with pytest.raises(OptionError):
        base_url(typed)


def test_a_cluster_that_takes_no_submissions_over_rest_still_gives_its_nodes(recorded):
    names = {"info": "info", "nodes": "nodes-one", "scheduler": "scheduler-capacity-held"}

    def replay(method, urls):
        return [Reply(403) if method == "POST" else Reply(200, recorded[names[url.rpartition("/")[2]]]) for url in urls]

    cluster = read_cluster(replay, ["http://rm:8088"], None, live_maximum=True).facts()

    assert (len(cluster["nodes"]), cluster["maximum_allocation"]) == (1, None)
