from __future__ import annotations

from ..module_utils._options import OptionError
from ..plugin_utils._ansible.action import ClusterAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._out_of_service.targets import TARGET_SPEC, targets_in_play
from ..plugin_utils._output.results import Result


class ActionModule(ClusterAction):
    spec = TARGET_SPEC
    fails_by_itself = True

    def coordinate(self, play: Play, options: Options) -> Result:
        typed = play.variable("gpufleet_target")
        # The play takes it as a pattern, and would pass with no host.
        if isinstance(typed, str) and typed.lstrip().startswith(("[", "-")):
            raise OptionError("gpufleet_target is a host pattern: give several hosts as a,b, with no brackets")
        # This task's play has every host that --limit allows.
        return {"targets": targets_in_play(play, options, "no worker that --limit leaves in the run")}
