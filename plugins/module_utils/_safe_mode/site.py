"""What the guard reads and changes: the ResourceManagers' REST API, `yarn`, the scheduler's file and our records.

All that runs as another user goes through bin/safe-mode.sh, which holds the collection's own rules for that.
"""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Sequence
from urllib.parse import urlencode

from .._cluster import http, shell
from .._cluster.replies import ClusterNode, read_nodes
from .._cluster.view import read_manager
from .._shell import command, excerpt
from . import hold
from .episode import FLEET, LOG, PEERS_LOANS, SETTINGS, STATE, Episode, record_text, state_text
from .loan import TemporaryResize
from .threshold import Amounts

_LOG_LINES = 500


class Trouble(Exception):
    """A step failed, and may be tried again."""


@dataclass(frozen=True)
class View:
    # This host's: ACTIVE, STANDBY, INITIALIZING, or None if it does not answer.
    own_state: str | None
    # The active one's. `nodes` is None if there is none.
    url: str = ""
    started: int | None = None
    nodes: Sequence[ClusterNode] | None = None


class Site:
    def __init__(self, state_dir: str) -> None:
        self.directory = Path(state_dir)
        self.settings = self._read(SETTINGS)
        self.scheduler: str = self.settings["scheduler"]
        # The guard's lock. Its children hold it too, so no later guard starts while a command may yet land.
        self.lock: int | None = None

    def _read(self, name: str) -> dict[str, Any]:
        path = self.directory / name
        try:
            document: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {"format": 1}
            if document["format"] == 1:
                return document
        except (ValueError, TypeError, KeyError):
            pass
        raise Trouble(f"{path} is damaged, or from a newer gpufleet.yarn")

    def _write(self, name: str, text: str) -> None:
        draft = self.directory / f"{name}.new"
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.directory / name)

    def episode(self) -> Episode | None:
        data = self._read(STATE).get("episode")
        try:
            return Episode.of(data) if data else None
        except (TypeError, KeyError):
            raise Trouble(f"{self.directory / STATE} is damaged") from None

    def save(self, episode: Episode | None, reason: str | None = None) -> None:
        last = {"time": int(time.time()), "reason": reason} if reason else None
        if episode is None:
            self.save_peers_loans([])
        self._write(STATE, state_text(episode, last))

    def peers_loans(self) -> list[TemporaryResize]:
        try:
            return [TemporaryResize(**each) for each in self._read(PEERS_LOANS).get("loans", ())]
        except TypeError:
            raise Trouble(f"{self.directory / PEERS_LOANS} is damaged") from None

    def save_peers_loans(self, loans: Sequence[TemporaryResize]) -> None:
        if loans:
            self._write(PEERS_LOANS, record_text({"loans": [asdict(loan) for loan in loans]}))
        else:
            (self.directory / PEERS_LOANS).unlink(missing_ok=True)

    def fleet(self) -> dict[str, Amounts | None]:
        return {host: node["size"] for host, node in self._read(FLEET).get("nodes", {}).items()}

    def learn(self, sizes: dict[str, Amounts], gone: Sequence[str]) -> None:
        nodes = {host: node for host, node in self._read(FLEET).get("nodes", {}).items() if host not in gone}
        nodes.update({host: {"name": nodes.get(host, {}).get("name"), "size": size} for host, size in sizes.items()})
        self._write(FLEET, record_text({"nodes": nodes}))

    def log(self, text: str) -> None:
        path = self.directory / LOG
        try:
            lines = path.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:] if path.exists() else []
            self._write(LOG, "\n".join([*lines, f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {text}\n"]))
        except OSError:
            # A full disk must not keep the cluster parked.
            return

    def _shell(self, body: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        # The outer shell keeps the lock, which must not reach the daemon's user.
        script = f"(\n{command('.', self.directory / 'bin/safe-mode.sh')}{body}\n) {self.lock or 9}>&-\nexit $?"
        inherited = () if self.lock is None else (self.lock,)
        return subprocess.run(["/bin/sh", "-c", script], input=given, capture_output=True, pass_fds=inherited)

    def _must(self, body: str, given: bytes = b"") -> bytes:
        done = self._shell(body, given)
        if done.returncode:
            raise Trouble(excerpt((done.stdout + done.stderr).decode("utf-8", "replace"), 400) or "a command failed")
        return done.stdout

    def _ask(self, method: str, urls: Sequence[str], *more: str, **query: str) -> list[http.Reply]:
        suffix = urlencode({"user.name": self.settings["user"], **query})
        done = self._shell(
            command("user_curl", *http.curl_arguments(method, [f"{url}?{suffix}" for url in urls]), *more)
        )
        return http.read_replies(
            done.stdout.decode("utf-8", "replace"), done.stderr.decode("utf-8", "replace"), len(urls)
        )

    def look(self) -> View:
        """Ask this host's ResourceManager first, and its peers only until one is active: a dead peer is slow."""
        own_state = None
        for base in (self.settings["own_url"], *self.settings["peer_urls"]):
            url = f"{base}/ws/v1/cluster"
            info = self._ask("GET", [f"{url}/info"])[0]
            manager = read_manager(base, info)
            own_state = manager.ha_state if base == self.settings["own_url"] else own_state
            nodes = self._ask("GET", [f"{url}/nodes"])[0].json() if manager.is_active else None
            if nodes is not None:
                return View(own_state, url, http.number(info.json(), "clusterInfo", "startedOn"), read_nodes(nodes))
        return View(own_state)

    def is_running(self) -> bool:
        return bool(self._shell("daemon_pids").stdout.strip())

    def has_applications_from_before(self, view: View, milliseconds: int) -> bool:
        reply = self._ask("GET", [f"{view.url}/apps"], startedTimeEnd=str(milliseconds), **http.ANY_LIVE_APP)[0].json()
        return reply is None or bool(http.entries(reply, "apps", "app"))

    def resize(self, node: ClusterNode, amounts: Amounts) -> None:
        urls = " ".join([self.settings["own_url"], *self.settings["peer_urls"]])
        query = urlencode({"user.name": self.settings["user"]})
        overrides = " ".join(f"{name}={amount}" for name, amount in amounts.items())
        # The functions come with the guard, since bin/safe-mode.sh may be from an earlier release.
        self._must(
            f"{shell.FUNCTIONS}rm_urls={shlex.quote(urls)} rm_query={shlex.quote('?' + query)}\n"
            f"{command('read_node', node.id).strip()} || {{ echo 'no ResourceManager answers'; exit 1; }}\n"
            + command("resize_node", node.id, " ".join(node.total), overrides, "true")
        )

    def check_yarn(self) -> None:
        """Check that the `yarn` command runs. A hold at the start needs no `yarn`, but its release does."""
        self._must("yarn version")

    def refresh(self) -> None:
        self._must("yarn rmadmin -refreshQueues")

    def _file(self) -> bytes:
        return self._must(command("as_user", "cat", self.settings["file"]))

    def file_has_hold(self) -> bool:
        try:
            return hold.has_hold(self._file())
        except ValueError as error:
            raise Trouble(f"{self.settings['file']}: {error}") from None

    def set_file_hold(self, *, is_on: bool) -> None:
        path, before = self.settings["file"], self._file()
        try:
            after = hold.with_hold(self.scheduler, before) if is_on else hold.without_hold(before)
        except ValueError as error:
            raise Trouble(f"{path}: {error}") from None
        if after != before:
            self._must(command("replace_file", path, hashlib.sha256(before).hexdigest()), after)

    def stored_limit(self, view: View) -> hold.StoredLimit:
        reply = self._ask("GET", [f"{view.url}/scheduler-conf"])[0]
        if reply.json() is None:
            raise Trouble(f"the scheduler's store {reply.trouble}")
        return hold.StoredLimit.of(reply.json())

    def store_limit(self, view: View, limit: hold.StoredLimit) -> None:
        values = {hold.KEY: limit.limit, hold.OLD_LIMIT_KEY: limit.old_limit}
        updates = [{"key": key, **({} if value is None else {"value": value})} for key, value in values.items()]
        body = (
            "--header",
            "Content-Type: application/json",
            "--data",
            json.dumps({"global-updates": {"entry": updates}}),
        )
        reply = self._ask("PUT", [f"{view.url}/scheduler-conf"], *body)[0]
        if reply.status != 200 or self.stored_limit(view) != limit:
            raise Trouble(f"the scheduler's store {reply.trouble}")
