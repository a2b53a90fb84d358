# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
name: cluster
short_description: The hosts of a YARN cluster, from its ResourceManager
description:
  - Lists the nodes in C(nodemanagers) and the ResourceManagers in C(resourcemanagers), and groups the nodes by state,
    rack and label. With O(sweep) it also visits each node, and groups them by GPU model, driver and verdict.
  - The file's name must end in C(gpufleet.yml) or C(gpufleet.yaml). C(docs/inventory.md) has the rest.
  - It fails if no ResourceManager is active, or if that knows no node.
requirements:
  - curl, and for Kerberos MIT's kinit and klist
  - paramiko 3.4 or later, to sweep with O(transport=paramiko)
options:
  plugin:
    description: This plugin's name.
    type: str
    required: true
    choices: [gpufleet.yarn.cluster]
  rm_url:
    description: A ResourceManager's web address, or a list of them. One that is on standby leads to the active one.
    type: list
    elements: str
    required: true
    env: [{name: GPUFLEET_RM_URL}]
  http_user:
    description: Whom to ask as, where the cluster has simple authentication and turns strangers away.
    type: str
  keytab:
    description: A keytab on the controller. By default your own ticket serves, if the cluster wants Kerberos.
    type: path
    env: [{name: GPUFLEET_KEYTAB}]
  keytab_base64:
    description: The keytab itself, for AWX, whose credentials hold only text.
    type: str
    env: [{name: GPUFLEET_KEYTAB_BASE64}]
  principal:
    description: Whom to log in as. By default the keytab's first principal.
    type: str
    env: [{name: GPUFLEET_PRINCIPAL}]
  krb5_conf:
    description: Kerberos's configuration. By default the system's.
    type: path
    env: [{name: GPUFLEET_KRB5_CONF}]
  ca_file:
    description: The site's CA, in PEM form. By default the CAs that the controller trusts.
    type: path
    env: [{name: GPUFLEET_CA_FILE}]
  validate_certs:
    description: Whether to check the ResourceManagers' certificates.
    type: bool
    default: true
  sweep:
    description:
      - Whether to run the probe of M(gpufleet.yarn.gpu_facts) on each node, over SSH.
      - It goes by each node's C(ansible_host), C(ansible_port), C(ansible_user), C(ansible_ssh_private_key_file),
        C(ansible_become), which means C(sudo) with no password, and the variables of M(gpufleet.yarn.gpu_facts).
        They may come from O(compose), from an earlier source, or from C(group_vars) and C(host_vars) beside the file.
    type: bool
    default: false
  transport:
    description:
      - V(paramiko) starts no process for a host, and logs in with a key or the agent.
      - V(ssh) also knows C(ssh_config), C(ansible_ssh_common_args), jump hosts, GSSAPI and host certificates.
    type: str
    choices: [paramiko, ssh]
    default: paramiko
  forks:
    description: How many nodes to sweep at once.
    type: int
    default: 32
  host_key_checking:
    description: Whether a node whose key is unknown or has changed counts as unreachable.
    type: bool
    default: true
  known_hosts:
    description: The files with the nodes' keys. By default the user's and the system's.
    type: list
    elements: str
extends_documentation_fragment:
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
---
# cluster.gpufleet.yml
plugin: gpufleet.yarn.cluster
rm_url: http://rm1.example.org:8088
---
# With each node's GPUs, kept for five minutes.
plugin: gpufleet.yarn.cluster
rm_url:
  - http://rm1.example.org:8088
  - http://rm2.example.org:8088
sweep: true
compose:
  gpufleet_expected_gpus: 8
groups:
  busy: gpufleet_node.containers | default(0, true) > 0
keyed_groups:
  - key: gpufleet_node.version
    prefix: hadoop
cache: true
cache_plugin: ansible.builtin.jsonfile
cache_connection: ~/.cache/gpufleet
cache_timeout: 300
"""

import base64
import binascii
import difflib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.inventory.helpers import get_group_vars, sort_groups
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable
from ansible.utils.unsafe_proxy import wrap_var
from ansible.vars.plugins import get_vars_from_path

from ..module_utils._cluster.access import Access
from ..module_utils._cluster.http import fetcher, run_here
from ..module_utils._cluster.view import ClusterUnavailable, base_url
from ..module_utils._options import OptionError
from ..plugin_utils._inventory import groups
from ..plugin_utils._inventory.members import read_members
from ..plugin_utils._inventory.sweep import VARIABLES, sweep


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "gpufleet.yarn.cluster"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith(("gpufleet.yml", "gpufleet.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._check_names(loader.load_from_file(path))
        self._given = self._read_config_data(path)
        key, caches = self.get_cache_key(path), self.get_option("cache")
        stored = self._cache.get(key) if caches and cache else None
        try:
            members = json.loads(stored) if stored else self._read_members()
            self._add_members(members)
            if self.get_option("sweep") and "swept" not in members:
                members["swept"], stored = self._sweep(members["nodes"], os.path.dirname(path)), None
        except (OptionError, ClusterUnavailable) as error:
            raise AnsibleParserError(f"{path}: {str(error).replace('gpufleet_rm_url', 'rm_url')}") from None
        if caches and not stored:
            self._cache[key] = json.dumps(members)
        self._add_sweep(members["swept"] if self.get_option("sweep") else {})
        self._construct(members)

    def _check_names(self, config: Any) -> None:
        known = list(self.option_definitions)
        for name in config if isinstance(config, Mapping) else ():
            if name not in known:
                near = difflib.get_close_matches(str(name), known, n=1)
                hint = f"did you mean {near[0]}?" if near else f"the options are {', '.join(sorted(known))}"
                raise AnsibleParserError(f"{self.NAME} has no option {name}; {hint}")

    def _read_members(self) -> dict[str, Any]:
        def option(name: str) -> Any:
            """Read one option of the source.

            A credential's empty field is an empty variable, which Ansible makes the path of this directory.
            """
            is_blank = os.environ.get(f"GPUFLEET_{name.upper()}") == "" and name not in self._given
            return None if is_blank else self.get_option(name)

        urls = [base_url(url) for each in option("rm_url") or () for url in str(each).replace(",", " ").split()]
        if not urls:
            raise OptionError("rm_url is empty; give one like http://rm1.example.org:8088")
        with tempfile.NamedTemporaryFile() as decoded:
            try:
                decoded.write(base64.b64decode(option("keytab_base64") or ""))
            except binascii.Error:
                raise OptionError("keytab_base64 is not base64") from None
            decoded.flush()
            keytab = decoded.name if option("keytab_base64") else option("keytab")
            access = Access(
                uses_kerberos=bool(keytab),
                keytab=keytab,
                principal=option("principal"),
                krb5_conf=option("krb5_conf"),
                ca_file=option("ca_file"),
                validate_certs=option("validate_certs"),
            )
            return read_members(fetcher(run_here, access), urls, option("http_user"))

    def _add_members(self, members: Mapping[str, Any]) -> None:
        for name in members["left_out"]:
            self.display.warning(f"{self.NAME}: the ResourceManager has a host named {name!r}, which is left out")
        for name, node in members["nodes"].items():
            self._add(name, ["nodemanagers", *groups.of_node(node)], {"gpufleet_node": node})
        for name, manager in members["resourcemanagers"].items():
            self._add(name, ["resourcemanagers"], {"gpufleet_rm": manager})

    def _sweep(self, names: Iterable[str], directory: str) -> dict[str, Any]:
        if self.get_option("forks") < 1:
            raise OptionError("forks must be at least 1")
        options = {name: self.get_option(name) for name in ("transport", "forks", "host_key_checking", "known_hosts")}
        return sweep({name: self._settings(name, directory) for name in names}, options)

    def _settings(self, name: str, directory: str) -> dict[str, Any]:
        """Merge a host's variables, in the order of precedence that a play will have."""
        host = self.inventory.get_host(name)
        # Not strictly: an expression may need the sweep's own result.
        self._add_composed(name, host.get_vars(), strict=False)
        parents = sort_groups({self.inventory.groups["all"], *host.get_groups()})
        variables = {
            **get_group_vars(parents),
            **get_vars_from_path(self.loader, directory, parents, "all"),
            **host.get_vars(),
            **get_vars_from_path(self.loader, directory, [host], "all"),
        }
        self.templar.available_variables = variables
        return {key: self.templar.template(variables[key]) for key in VARIABLES if key in variables}

    def _add_sweep(self, results: Mapping[str, Mapping[str, Any]]) -> None:
        for name, result in results.items():
            outcome = {"reachable": result["reachable"], "error": result["error"]}
            self._add(name, groups.of_sweep(result), {"gpufleet_sweep": outcome, "gpufleet_gpu": result["facts"]})

    def _add(self, name: str, group_names: Iterable[str], variables: Mapping[str, Any]) -> None:
        for group in group_names:
            self.inventory.add_host(name, self.inventory.add_group(group))
        for key, value in variables.items():
            # Before ansible-core 2.19, braces in a node's text would otherwise run on the controller.
            self.inventory.set_variable(name, key, wrap_var(value))

    def _add_composed(self, name: str, variables: Mapping[str, Any], strict: bool) -> None:
        for key, value in (self.get_option("compose") or {}).items():
            if isinstance(value, str):
                self._set_composite_vars({key: value}, variables, name, strict=strict)
            else:
                # From ansible-core 2.19 an unquoted 8 or true is no expression, and would be dropped in silence.
                self.inventory.set_variable(name, key, value)

    def _construct(self, members: Mapping[str, Any]) -> None:
        option, strict = self.get_option, self.get_option("strict")
        for name in members["nodes"] | members["resourcemanagers"]:
            variables = self.inventory.get_host(name).get_vars()
            self._add_composed(name, variables, strict=strict)
            self._add_host_to_composed_groups(option("groups"), variables, name, strict=strict)
            self._add_host_to_keyed_groups(option("keyed_groups"), variables, name, strict=strict)
        # A slice of an AWX job keeps the inventory's own variables, but not every host.
        hosts = {name: self.inventory.get_host(name).vars for name in members["resourcemanagers"]}
        kept = {
            name: {key: value for key, value in variables.items() if key in (option("compose") or ())}
            for name, variables in hosts.items()
        }
        self.inventory.set_variable("all", "gpufleet_resourcemanager_hosts", kept)
