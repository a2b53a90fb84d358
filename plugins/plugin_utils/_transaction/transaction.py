"""Changes a host's files, and restarts its daemon, as one detached transaction under a lock."""

from __future__ import annotations

import base64
import hashlib
import json
import shlex
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import Enum

from ...module_utils._cluster import shell
from ...module_utils._shell import TOOLS, ProbeError, command, excerpt, text_of
from .._ansible.options import Options
from .._hadoop.secrets import Redactor
from .._observe.channel import Channel, functions
from .._observe.daemon import Daemon, intent_path
from .._observe.docker import docker_functions

BACKUPS = 5
_POLL_SECONDS = 30
# Each step of a transaction has a deadline, and there are at most this many.
_STEPS = 14
# The exit status with which our shell says that someone else was quicker.
_OVERTAKEN = 75


class Phase(Enum):
    # Before the daemon stops: what takes effect by itself, or what the restart needs.
    EARLY = "early"
    STOPPED = "stopped"
    # Once it is up again: what the old daemon still used.
    LATE = "late"


@dataclass(frozen=True)
class FileChange:
    path: str
    # None for a file that is not there.
    before: bytes | None
    after: bytes | None
    phase: Phase
    # For our own files. Hadoop's keep their mode, get backups, and are refused if read-only.
    mode: str | None = None
    overwrites_read_only: bool = False

    @property
    def is_unit(self) -> bool:
        return self.path.endswith((".service", ".conf"))


@dataclass(frozen=True)
class Restart:
    stop_command: str
    start_command: str
    # Those that the daemon's own script reads, such as restart_nodemanager.sh.
    variables: Mapping[str, object]
    # Kept on the host from the stop until the daemon has settled.
    intent: Mapping[str, object] = field(default_factory=dict)
    # Shell that proves, once the early files are in place, that the restarted daemon could work.
    check: str = "true"
    # What it may lose, which the operator is told.
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Hooks:
    """Shell for the moments of a transaction."""

    # After the early files. If it fails, the daemon is not touched.
    prepare: str = "true"
    # Just before the stop. If it fails, the change is postponed.
    check_before_stop: str = "true"
    # Once the daemon has stopped. If it fails, the daemon starts again as it was, and the change is postponed.
    check_after_stop: str = "true"
    while_stopped: str = "true"
    # What `while_stopped` did, before the old daemon starts again.
    undo: str = "true"
    # When all is in place. If it fails, the change stands, and the run fails.
    verify: str = "true"
    afterwards: str = "true"


class Ending(Enum):
    """How a transaction ended, in the words of transaction.sh."""

    DONE = "done"
    # Nothing was changed: a check said not now, a step failed, or someone else was quicker.
    POSTPONED = "postponed"
    REFUSED = "refused"
    OVERTAKEN = "overtaken"
    # The daemon did not stop.
    STUCK = "stuck"
    ROLLED_BACK = "rolled-back"
    # The change stands, but its effect did not show.
    UNSETTLED = "unsettled"
    # The daemon did not come up, with the old files either.
    STRANDED = "stranded"
    # Its process runs, but the rollback has not brought it back into service.
    OUT_OF_SERVICE = "out-of-service"


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    reason: str
    # For a daemon that did not come up: its log's path or command, and the first error in it.
    log: str = ""
    log_error: str = ""


def await_transactions(host: Channel, options: Options, seconds: int | None = None) -> None:
    """Wait until no transaction runs on the host. Refuse a host whose programs could not carry one out."""
    seconds = seconds or _STEPS * options["restart_timeout"]
    lock = shlex.quote(f"{options['state_dir']}/lock")
    wait = f"section tools has_tools\n[ ! -f {lock} ] || flock -w {seconds} {lock} true\n"
    if (tools := host(functions("launch") + wait)["tools"]).status != 0:
        raise ProbeError(f"Nothing was changed: {excerpt(tools.text)}")


def outlast_transaction(host: Channel, options: Options, seconds: int | None = None) -> bool:
    """Wait for a transaction that is at work, and say whether one was.

    Without `seconds`, wait as long as a transaction can take, and refuse the host if it has not ended by then.
    A GPU's reset has the host's lock too. Unlike `await_transactions`, this does not wait for it, unless a
    transaction that died has left its directory behind.
    """
    limit = seconds or _STEPS * options["restart_timeout"]
    waited = host(functions("launch") + command("outlast_transaction", options["state_dir"], limit)).get("waited")
    if waited and waited.status != 0 and not seconds:
        raise ProbeError(f"another change is still under way on this host after {limit} s; run again when it has ended")
    return waited is not None


def transact(
    host: Channel,
    daemon: Daemon,
    options: Options,
    changes: list[FileChange],
    hooks: Hooks,
    restart: Restart | None,
    variables: Mapping[str, object],
) -> Outcome:
    """Start a transaction on the host, and wait for its outcome. `variables` are for the hooks."""
    state_dir, name = options["state_dir"], uuid.uuid4().hex
    staged = {str(number): change.after or b"" for number, change in enumerate(changes)}
    staged["intent"] = json.dumps({"format": 1, **(restart.intent if restart else {})}).encode()
    own = {"work": f"{state_dir}/transaction-{name}", **variables}
    staged["run"] = _script(daemon, options, own, changes, hooks, restart).encode()
    stages = "".join(
        f"stage {file} <<'.' || return\n{base64.encodebytes(content).decode()}.\n" for file, content in staged.items()
    )
    launch = f"launch() {{\n{command('open_transaction', state_dir, name).strip()} || return\n{stages}detach\n}}\n"
    launched = host(functions("launch") + launch + "section launch launch\n", private=True)["launch"]
    if launched.status != 0:
        ending = Ending.OVERTAKEN if launched.status == _OVERTAKEN else Ending.REFUSED
        return Outcome(ending, excerpt(launched.text, 400) or "the transaction could not be staged")

    deadline = time.monotonic() + _STEPS * options["restart_timeout"]
    while time.monotonic() < deadline:
        sections = host(functions("launch") + command("await_transaction", state_dir, name, _POLL_SECONDS))
        if "outcome" in sections:
            kind, log, log_error, reason = f"{text_of(sections, 'outcome')}\n\n\n".split("\n", 3)
            if kind not in {each.value for each in Ending}:
                raise ProbeError("the transaction on the host ended without a word; run again to finish it")
            return Outcome(
                Ending(kind), excerpt(reason, 600), excerpt(log, 300), excerpt(Redactor().value("", log_error), 600)
            )
    raise ProbeError("the transaction on the host is still running; run again when it has ended")


def _script(
    daemon: Daemon,
    options: Options,
    own: Mapping[str, object],
    changes: list[FileChange],
    hooks: Hooks,
    restart: Restart | None,
) -> str:
    assert daemon.user.account is not None
    process = daemon.process
    variables = {
        **daemon_variables(daemon, options),
        "intent": intent_path(options["state_dir"], daemon),
        "seconds": options["restart_timeout"],
        "old_pid": process.pid if process else "",
        "look_alikes": " ".join(str(pid) for pid, _ in daemon.choice.ignored),
        "touches_units": any(change.is_unit for change in changes),
        "touches_units_late": any(change.is_unit and change.phase is not Phase.EARLY for change in changes),
        "may_harm_containers": bool(options.get("allow_killing_containers")),
        "restarts": restart is not None,
        "started": "",
        "journal_unit": daemon.unit["Id"] if daemon.runs_under_unit else "",
        **own,
    }
    if restart:
        variables |= {"stop_command": restart.stop_command, "start_command": restart.start_command, **restart.variables}
    steps = asdict(hooks) | {"check_restart": restart.check if restart else "true"}
    rows = [f'"$1" {command(number, *_columns(change)).strip()}' for number, change in enumerate(changes)]
    return "".join(
        [
            *(f"{name}={shlex.quote(_as_word(value))}\n" for name, value in variables.items()),
            TOOLS,
            shell.FUNCTIONS,
            "value() { :; }\n",
            docker_functions(),
            *map(functions, ("user", "survey", "write", "daemon_log", "transaction")),
            functions(f"restart_{daemon.role.title.lower()}"),
            f"each_file() {{\n{' && '.join(rows) or 'true'}\n}}\n",
            *(f"{name}() {{\n{body}\n}}\n" for name, body in steps.items()),
            command("act_as", daemon.user.account.name),
            "transact\n",
        ]
    )


def daemon_variables(daemon: Daemon, options: Options) -> dict[str, object]:
    """Give what transaction.sh needs to find the daemon, and to run `yarn`."""
    process = daemon.process
    return {
        "root": options["host_root"].rstrip("/"),
        "conf_dir": daemon.conf_dir,
        "main_class": daemon.role.main_class,
        "yarn_command": options["yarn_command"] or _usual_yarn_command(daemon),
        "curl_words": shlex.join(daemon.access.curl()),
        "login_words": shlex.join(daemon.access.login(is_required=True)),
        "java_home": ((process and process.env) or {}).get("JAVA_HOME", ""),
    }


def _columns(change: FileChange) -> tuple[object, ...]:
    digest = "absent" if change.before is None else hashlib.sha256(change.before).hexdigest()
    mode = change.mode or ("644" if change.overwrites_read_only else "keep")
    verb = "remove" if change.after is None else "put"
    return change.phase.value, verb, change.path, digest, mode, 0 if change.mode else BACKUPS


def _as_word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _usual_yarn_command(daemon: Daemon) -> str:
    # A packaged /usr/bin/yarn sets up the environment; a tarball has none. Node.js has a yarn too.
    own = shlex.quote(f"{daemon.yarn_home}/bin/yarn")
    return f'"$(if grep -qsi hadoop /usr/bin/yarn; then echo /usr/bin/yarn; else echo {own}; fi)"'
