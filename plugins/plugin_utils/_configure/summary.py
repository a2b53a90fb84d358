"""What a run of `configure` did to each host, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator

from .._ansible.play import Play
from .._output.acts import done
from .._output.lines import END_OF_CHECK, WARNING, Line, grouped, host_list, next_step, wrapped
from .rollout import Plans


def summary(play: Play, results: Plans, *, is_emptying: bool) -> Iterator[Line]:
    changed = {name: result["acts"] for name, result in results.items() if result.get("acts")}
    pending = [name for name, result in results.items() if result.get("pending")]
    yield "", None
    if not (changed or pending or is_emptying):
        yield "No host was changed", None
    elif play.is_check_mode:
        yield END_OF_CHECK
    else:
        yield from grouped([(name, done(acts)) for name, acts in changed.items()], "")
        if pending:
            text = (
                f"A restart is pending on {host_list(pending)}, for the reason above. Run the same command again later"
            )
            yield from ((line, WARNING) for line, _ in wrapped(text, ""))
        yield next_step("To check the result", play.command("audit"))
    yield "", None
