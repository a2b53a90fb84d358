"""What a run has left of the cluster's GPUs, in words."""

from __future__ import annotations

from collections.abc import Iterator

from .lines import WARNING, Line, counted


def largest_request_lines(before: int, after: int, *, is_plan: bool) -> Iterator[Line]:
    """Warn if the cluster now refuses a container that it accepted before."""
    if after < before:
        change = f"{'would fall' if is_plan else 'falls'} from {before} to {after}"
        yield f"The largest GPU request that YARN accepts for one container {change}", WARNING


def out_of_service_line(working_gpus_out: int, dead_gpus_out: int = 0, *, is_plan: bool) -> Line:
    title = "Would be out of service" if is_plan else "Out of service"
    dead = f", and {counted(dead_gpus_out, 'failed GPU')}" if dead_gpus_out else ""
    return f"{title} in the cluster: {counted(working_gpus_out, 'working GPU')}{dead}", None
