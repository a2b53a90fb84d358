from __future__ import annotations

from ..plugin_utils._ansible.action import ClusterAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._output.results import Result
from ..plugin_utils._smoke_test.isolation import WORKER_SPEC
from ..plugin_utils._smoke_test.run import JOB_SPEC, RUN_SPEC, run_smoke_test


class ActionModule(ClusterAction):
    spec = RUN_SPEC
    host_spec = JOB_SPEC | WORKER_SPEC
    opens_run = True

    def coordinate(self, play: Play, options: Options) -> Result:
        return run_smoke_test(play, options)
