"""Jobs as AWX runs them: the example project, through ansible-runner, on a whole inventory or on its slices."""

import json
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import yaml

from .controller import CHECKOUT

PROJECT = CHECKOUT / "examples/awx"


@dataclass(frozen=True)
class Job:
    status: str
    artifacts: dict
    output: str
    # Those of its inventory.
    hosts: list


def run_job(cluster, playbook, slices=1, **variables):
    """All slices at once. Like AWX, it deals the hosts out by name, and tells a job nothing of its slice."""
    groups = {name: group["hosts"] for name, group in yaml.safe_load(cluster.inventory.read_text()).items()}
    names = sorted(name for hosts in groups.values() for name in hosts)
    given = {f"gpufleet_{name}": value for name, value in variables.items()}

    def run_slice(number):
        own = names[number::slices]
        inventory = {
            group: {"hosts": {name: hosts[name] for name in hosts if name in own}} for group, hosts in groups.items()
        }
        inventory["all"] = {"vars": {"gpufleet_resourcemanager_hosts": groups["resourcemanagers"]}}
        meta = {"awx_job_id": 700 + number, "awx_user_name": "night-shift"}
        if slices > 1:
            meta |= {"awx_workflow_job_id": 699, "gpufleet_sliced": True}
        return Job(*_run(cluster.controller, playbook, inventory, given | meta), own)

    with ThreadPoolExecutor(slices) as pool:
        return list(pool.map(run_slice, range(slices)))


def _run(controller, playbook, inventory, variables):
    directory = Path(tempfile.mkdtemp(dir=controller.directory))
    shutil.copytree(PROJECT, directory / "project")
    for name, content in {"inventory/hosts.yml": inventory, "env/extravars": variables}.items():
        (directory / name).parent.mkdir()
        (directory / name).write_text(yaml.safe_dump(content))
    command = ["ansible-runner", "run", directory, "--playbook", f"{playbook}.yml", "--ident", "job"]
    subprocess.run(command, env=controller.environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    results = directory / "artifacts/job"
    events = [json.loads(path.read_text()) for path in results.glob("job_events/*.json")]
    stats = [event["event_data"] for event in events if event["event"] == "playbook_on_stats"]
    output = (results / "stdout").read_text()
    assert stats, output
    return (results / "status").read_text(), stats[0]["artifact_data"], output
