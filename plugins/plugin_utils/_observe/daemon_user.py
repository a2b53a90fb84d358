"""A host's files, paths and programs, as the daemon's user meets them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

from ...module_utils._gpu.model import integer
from ...module_utils._shell import OUTPUT_LIMIT, Section, Sections, command, separately, text_of
from .._hadoop.evidence import PathInfo, ProgramRun
from .._hadoop.files import Absence
from .channel import Run, functions

_ABSENCES = {10: Absence.MISSING, 11: Absence.MISSING, 12: Absence.DENIED, 13: Absence.DIRECTORY, 14: Absence.SPECIAL}
_CLOSED_OR_DENIED = (11, 12)


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gids: frozenset[int]
    # Whether we are that user, or root.
    within_reach: bool


def read_account(sections: Sections) -> Account | None:
    name, *numbers = text_of(sections, "account").split() or [""]
    if len(numbers) < 3 or not all(number.isdecimal() for number in numbers):
        return None
    uid, my_uid, *gids = map(int, numbers)
    return Account(name, uid, frozenset(gids), my_uid in (0, uid))


class DaemonUser:
    """Each file is fetched once. With no known account, root reads as the files' owner, and runs nothing."""

    def __init__(self, host: Run, account: Account | None, conf_dir: str, seconds: int) -> None:
        self.account = account
        self._run = host
        self._conf_dir = conf_dir
        self._seconds = seconds
        self._files: dict[str, bytes | Absence] = {}

    @property
    def can_act(self) -> bool:
        return self.account is not None and self.account.within_reach

    @property
    def obstacle(self) -> str:
        if self.account is None:
            return "the daemon's user is unknown (set gpufleet_yarn_user)"
        return f"Ansible is neither root nor {self.account.name}"

    def run(self, body: str) -> Sections:
        """Run shell in which `as_user` and the other functions of user.sh are ready."""
        who = command("act_as", self.account.name) if self.account else command("act_as_owner", self._conf_dir)
        return self._run(functions("user") + who + body)

    def read_file(self, path: str) -> bytes | Absence:
        self.fetch([path])
        return self._files[path]

    def fetch(self, paths: Sequence[str]) -> None:
        if wanted := [path for path in paths if path not in self._files]:
            self.remember(wanted, self.run(command("bounded", self._seconds, "read_files", "wanted", *wanted)))

    def remember(self, paths: Sequence[str], sections: Sections) -> None:
        self._files.update(zip(paths, self.contents(sections, "wanted"), strict=False))

    def contents(self, sections: Sections, name: str) -> Iterator[bytes | Absence]:
        """Give the content of each file that `read_files` was given.

        It never ends, since the reply may have been cut off.
        """
        section = sections.get(f"files {name}", Section(b"", None))
        mark, _, rest = section.body.partition(b"\n")
        content, *parts = rest.split(mark + b" ") if mark else [b""]
        for part in parts:
            status, _, following = part.partition(b"\n")
            yield self._content(content, integer(status.decode("ascii", "replace")))
            content = following
        yield self._content(content, None if section.status is None else -1)
        yield from repeat(Absence.TIMED_OUT if section.status is None else Absence.DENIED_TO_US)

    def _content(self, body: bytes, status: int | None) -> bytes | Absence:
        if len(body) > OUTPUT_LIMIT:
            return Absence.TOO_LARGE
        if status is None:
            return Absence.TIMED_OUT
        if status in _CLOSED_OR_DENIED and not self.can_act:
            return Absence.DENIED_TO_US
        return body if status == 0 else _ABSENCES.get(status, Absence.DENIED_TO_US)

    def paths_in(self, sections: Sections) -> dict[str, PathInfo]:
        """Give the answers of every `inspect` whose section's name starts with `paths`."""
        fields = "".join(section.text for name, section in sections.items() if name.startswith("paths")).split("\0")
        return {path: self._path_info(facts) for path, facts in zip(fields[::2], fields[1::2], strict=False)}

    def _path_info(self, facts: str) -> PathInfo:
        if facts == "missing" or (facts == "closed" and self.can_act):
            return PathInfo(exists=False)
        try:
            rights, uid_text, gid_text, mode_text, owner, group, real_path = facts.split("|", 6)
            uid, gid, mode = int(uid_text), int(gid_text), int(mode_text, 8)
        except ValueError:
            return PathInfo(exists=None)
        access = rights if self.can_act else self._access_by_mode(uid, gid, mode)
        return PathInfo(True, "d" in rights, access, uid, gid, owner, group, mode, real_path)

    def _access_by_mode(self, uid: int, gid: int, mode: int) -> str | None:
        if self.account is None:
            return None
        if self.account.uid == 0:
            return "rwx" if mode & 0o111 else "rw"
        bits = mode >> (6 if uid == self.account.uid else 3 if gid in self.account.gids else 0)
        return "".join(right for right, bit in zip("rwx", (4, 2, 1), strict=True) if bits & bit)


def program_run(sections: Sections, name: str) -> ProgramRun | None:
    return ProgramRun(sections[name], text_of(sections, f"{name} stderr")) if name in sections else None


def inspection(name: str, *paths: str) -> str:
    """Give the shell that inspects these paths. `paths_in` reads the answer."""
    return separately([inspection_step(name, *paths)])


def inspection_step(name: str, *arguments: str, function: str = "inspect") -> str:
    return command("section", f"paths {name}", function, *arguments)
