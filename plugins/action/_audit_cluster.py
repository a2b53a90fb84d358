from __future__ import annotations

from ..plugin_utils._ansible.action import ClusterAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._audit.resourcemanager_entries import AUDIT_RM_SPEC
from ..plugin_utils._audit.run import REPORT_SPEC, audit_cluster
from ..plugin_utils._output.results import Result


class ActionModule(ClusterAction):
    spec = REPORT_SPEC
    public_name = "audit_report"
    host_spec = AUDIT_RM_SPEC
    opens_run = True

    def coordinate(self, play: Play, options: Options) -> Result:
        return audit_cluster(play, options)
