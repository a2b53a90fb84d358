from __future__ import annotations

from ..module_utils._options import BUDGET, REQUEST
from ..plugin_utils._ansible.action import ClusterAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._ledger.cluster_ledger import LEDGER_SPEC
from ..plugin_utils._maintain.switch import set_switch
from ..plugin_utils._output.results import Result


class ActionModule(ClusterAction):
    spec = BUDGET | {"reason": REQUEST["reason"], "action": {"type": "str", "choices": ["pause", "resume"]}}
    host_spec = LEDGER_SPEC
    fails_by_itself = True
    opens_run = True

    def coordinate(self, play: Play, options: Options) -> Result:
        return set_switch(play, options)
