from __future__ import annotations

from typing import Any

from ..module_utils._options import NM_RESTART
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._output.results import Result
from ..plugin_utils._transaction.host_plan import retry_when_overtaken
from ..plugin_utils._transaction.nodemanager_restart import restart_nodemanager


class ActionModule(ChangingAction):
    spec = NM_RESTART

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        host = self.channel(options)
        return retry_when_overtaken(host, options, lambda: restart_nodemanager(host, options, dry_run=dry_run))
