"""Whoever can change one of Hadoop's files can name any path in it. We write there only if they could themselves."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._shell import command, excerpt, text_of
from .._hadoop.files import ConfigError, Place
from .daemon import Daemon

# lesser_user PATH ALSO-THE-DAEMON FILE...: prints a user who controls one of the files, and cannot write the path.
_FUNCTION = r"""
lesser_user() {
    [ "$my_uid" = 0 ] || return 0
    named=$1 with_daemon=$2
    shift 2
    # The daemon's user may be in a group that can write what a third user owns.
    # shellcheck disable=SC2016
    for file; do steps_to "$file"; done |
        as_user xargs -0 sh -c 'for step; do [ ! -w "$step" ] || [ -k "$step" ] || exit 1; done' sh || with_daemon=true
    for namer in $({ for file; do who_can_replace "$file"; done; ! "$with_daemon" || echo nobody; } | sort -u); do
        [ "$namer" != nobody ] || namer=$user_uid
        # shellcheck disable=SC2016,SC2046
        $(runner_for "$namer") sh -c 'test -w "$1" || { ! test -e "$1" && test -w "${1%/*}/"; }' sh "$named" ||
            { id -nu "$namer" || echo "$namer"; return; }
    done
}
"""


def check_setting(daemon: Daemon, setting: str, path: str, *, from_cwd: bool = False) -> None:
    """Check that we may write to `path`, which one of Hadoop's settings names."""
    config = daemon.files.config
    assert config is not None
    place, has_variables = config.place(setting), "${" in (config.raw(setting) or "")
    files = daemon.files.reader.includers if has_variables else [place.file] if place else []
    _check(daemon, path, files, by_daemon=from_cwd or config.depends_on_process(setting))


def check_include(daemon: Daemon, path: str) -> None:
    _check(daemon, path, daemon.files.reader.includers_of(path), by_daemon=False)


def _check(daemon: Daemon, path: str, files: Collection[str], *, by_daemon: bool) -> None:
    if not (files or by_daemon):
        return
    call = command("section", "lesser", "lesser_user", path, str(by_daemon).lower(), *files)
    if user := excerpt(text_of(daemon.user.run(_FUNCTION + call), "lesser")):
        raise ConfigError(
            f"others than root can change the setting that names this file, and {user} could not write it",
            f"Give the file to {user}; or name it by its whole path, in a file that root alone controls.",
            Place(path),
        )
