from __future__ import annotations

from ..plugin_utils._ansible.action import ClusterAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._output.results import Result
from ..plugin_utils._safe_mode.run import SAFE_MODE_SPEC, run_on_cluster


class ActionModule(ClusterAction):
    spec = {"safe_mode": SAFE_MODE_SPEC["safe_mode"]}  # noqa: RUF012
    public_name = "safe_mode"
    host_spec = SAFE_MODE_SPEC
    opens_run = True

    def coordinate(self, play: Play, options: Options) -> Result:
        return run_on_cluster(play, options)
