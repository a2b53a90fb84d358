"""The workers that gpufleet_target names."""

from __future__ import annotations

from ...module_utils._options import SLICED, OptionError, Spec
from ...module_utils._shell import excerpt
from .._ansible.inventory_check import check_limit_file
from .._ansible.options import Options
from .._ansible.play import Play, matching_hosts
from .._output.results import Refusal

TARGET_SPEC: Spec = {**SLICED, "target": {"type": "list", "elements": "str"}}


def target_patterns(options: Options) -> list[str]:
    patterns = [part.strip() for part in options["target"] or () if part.strip()]
    if not patterns:
        raise OptionError("gpufleet_target is required: a host, several with commas, or a pattern")
    return patterns


def find_targets(play: Play, options: Options) -> list[str]:
    """Give the workers that match, whatever --limit says. A pattern that matches none is an error."""
    patterns, workers = target_patterns(options), play.workers
    known = set(workers)
    unknown = [part for part in patterns if part[0] not in "!&" and known.isdisjoint(matching_hosts(part))]
    if unknown and not options["sliced"]:
        told = excerpt(", ".join(workers), 600)
        raise OptionError(
            f"gpufleet_target: no worker matches {', '.join(unknown)}. The workers are: {told}"
            + (". If this job is a slice, set gpufleet_sliced" if "awx_workflow_job_id" in play.variables else "")
        )
    return [name for name in matching_hosts(",".join(patterns)) if name in known]


def targets_in_play(play: Play, options: Options, otherwise: str) -> list[str]:
    """Give the targets, of which the play must have one. `otherwise` ends the sentence that refuses."""
    check_limit_file(play)
    targets = find_targets(play, options)
    if set(targets).isdisjoint(play.hosts) and not options["sliced"]:
        raise Refusal(f"gpufleet_target matches {otherwise}")
    return targets
