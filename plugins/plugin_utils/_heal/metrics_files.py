"""Puts heal's metrics where a textfile collector reads them."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._shell import ProbeError, command, excerpt
from .._observe.channel import Channel, functions


def write_metrics(host: Channel, directory: str, files: Mapping[str, str]) -> None:
    commands = []
    for name, text in files.items():
        path = f"{directory}/{name}"
        parts = ("printf", "%s", text), ("draft_file", path, "any", "644", "0"), ("commit_file", path, "any", "put")
        content, draft, commit = (command(*part).strip() for part in parts)
        commands.append(f"{{ {content} | {draft} && {commit}; }} || failed=1\n{command('tidy_file', path, '0', 0)}")
    body = f"write_metrics() {{\nfailed=0 user_uid=nobody\n{''.join(commands)}return $failed\n}}\n"
    body += "section metrics write_metrics\n"
    if (reply := host(functions("write") + body, private=True)["metrics"]).status != 0:
        raise ProbeError(f"gpufleet_metrics_dir: the metrics cannot be written: {excerpt(reply.text)}")
