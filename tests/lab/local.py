"""Runs the real probes in a local shell, for the many tests that are not about SSH or Ansible."""

import subprocess

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from plugins.action import audit_info, audit_rm_info, config_info, nodemanager_config
from plugins.module_utils._gpu.gather import gather_gpu_facts
from plugins.module_utils._shell import read_sections, script
from plugins.plugin_utils._audit import entries, resourcemanager_entries
from plugins.plugin_utils._configure.worker import configure_worker
from plugins.plugin_utils._configure.worker_plan import WorkerConfiguration
from plugins.plugin_utils._observe.config_files import read_configuration
from plugins.plugin_utils._observe.node_state import observe_node
from plugins.plugin_utils._observe.nodemanager import observe_worker


class LocalShell:
    def __init__(self, host_root, shell="sh", user=None, environment=None):
        self.round_trips = 0
        self._host_root = str(host_root)
        self._command = [*shell.split(), "-s"]
        self._keywords = {"env": environment} | ({"user": user, "group": 65534, "extra_groups": []} if user else {})

    def __call__(self, body, private=False, is_cleanup=False):
        self.round_trips += 1
        text = script(self._host_root, body).encode()
        return read_sections(subprocess.run(self._command, input=text, capture_output=True, **self._keywords).stdout)


def options_for(spec, host=None, **options):
    given = {name.removeprefix("gpufleet_"): value for name, value in (host.variables if host else {}).items()}
    given = {name: value for name, value in given.items() if name in spec} | options
    result = ArgumentSpecValidator(spec).validate({name: value for name, value in given.items() if value is not None})
    assert not result.error_messages
    return result.validated_parameters


def shell_of(host, **keywords):
    return LocalShell(host.root, environment=host.environment, **keywords)


def gpu_facts(host, run=None, **options):
    facts = gather_gpu_facts(run or shell_of(host), options_for(audit_info.ActionModule.spec, host, **options))
    return facts["ansible_facts"]["gpufleet_gpu"]


def audit(host, run=None, **options):
    """The host's entry in the report."""
    return entries.audit_worker(run or shell_of(host), options_for(audit_info.ActionModule.spec, host, **options))


def audit_resourcemanager(host, **options):
    return resourcemanager_entries.audit_resourcemanager(
        shell_of(host), options_for(audit_rm_info.ActionModule.spec, host, **options)
    )


def configure(host, run=None, dry_run=False, **options):
    return configure_worker(
        run or shell_of(host), options_for(nodemanager_config.ActionModule.spec, host, **options), dry_run=dry_run
    )


def plan_worker(host, **options):
    """What `configure` would do, with the new content of each file."""
    options = options_for(nodemanager_config.ActionModule.spec, host, **options)
    return WorkerConfiguration(observe_node(shell_of(host), options), options).present()


def nodemanager_facts(host, run=None, **options):
    options = options_for(audit_info.ActionModule.spec, host, **options)
    return entries.nodemanager_facts(observe_worker(run or shell_of(host), options, with_gpus=False), options)


def read_config(host, run=None, **options):
    return read_configuration(run or shell_of(host), options_for(config_info.ActionModule.spec, host, **options))


def rules_of(entry, *severities):
    """The rule of each error and warning, or of each finding with one of `severities`."""
    return [item["rule"] for item in entry["findings"] if item["severity"] in (severities or ("error", "warning"))]


def finding_of(entry, rule):
    matches = [item for item in entry["findings"] if item["rule"] == rule]
    assert matches, f"no {rule} among {[(item['rule'], item['message']) for item in entry['findings']]}"
    return matches[0]
