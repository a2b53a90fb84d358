from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._output.results import Result
from ..plugin_utils._safe_mode.run import SAFE_MODE_SPEC, Findings, run_verb


class ActionModule(ChangingAction):
    spec = SAFE_MODE_SPEC

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        play, name = Play(self, task_vars), self.host_name(task_vars)
        return run_verb(self.channel(options), options, play, name, Findings(), dry_run=dry_run)
