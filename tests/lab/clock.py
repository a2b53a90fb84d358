"""Steps one host's clock as its shell scripts see it, by a `date` in its own bin."""

import shutil


def stepped_date(seconds, *, only_for_root=False):
    """The script."""
    guard = '[ "$(id -u)" != 0 ] || ' if only_for_root else ""
    return f'#!/bin/sh\n{guard}set -- -d "{seconds} seconds" "$@"\nexec {shutil.which("date")} "$@"\n'
