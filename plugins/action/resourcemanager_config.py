from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._configure.resourcemanager import RESOURCEMANAGER_SPEC, configure_resourcemanager
from ..plugin_utils._output.results import Result


class ActionModule(ChangingAction):
    spec = RESOURCEMANAGER_SPEC

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        return configure_resourcemanager(self.channel(options), options, dry_run=dry_run)
