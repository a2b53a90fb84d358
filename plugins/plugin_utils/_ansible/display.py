"""Prints lines through Ansible, which shows them at once, also in AWX."""

from __future__ import annotations

from collections.abc import Iterable

from ansible.utils.display import Display

from .._output.lines import ERROR, WARNING, Line, grouped

_COLOURS = {ERROR: "red", WARNING: "yellow"}


def show(lines: Iterable[Line]) -> None:
    for text, severity in lines:
        Display().display(text, color=_COLOURS.get(severity or ""))


def show_about(host: str, *texts: str) -> None:
    show(grouped([(host, text) for text in texts], ""))
