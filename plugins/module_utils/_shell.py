"""The frame around every probe: POSIX sh that prints marked sections, and the reader of that output."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Dict

OUTPUT_LIMIT = 8 * 1024 * 1024

TOOLS = r"""
LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
export LC_ALL PATH
my_uid=$(id -u)
cd / || exit

# Deadlines go by the seconds since boot, which no step of the clock moves.
since_boot() { read -r up _ </proc/uptime && echo "${up%.*}"; }

# bounded SECONDS COMMAND...: only the reader is timed, so a command that cannot be killed
# is left behind, holding none of the connection's pipes.
bounded() {
    (shift; "$@" &) | timeout "$1" cat | head -c "${most_bytes:-16777216}"
}

# look_up_user USER: by name or number.
look_up_user() { its_name=$(id -nu -- "$1") && its_uid=$(id -u -- "$1") && its_groups=$(id -G -- "$1"); }

# runner_for USER: prints the words that run a command as that user, with nothing of root's
# environment, groups or terminal. They are empty if we are that user, or are not root.
runner_for() {
    [ "$my_uid" = 0 ] || return 0
    look_up_user "$1" || look_up_user nobody
    runner_words
}

# For the user who was looked up last.
runner_words() {
    [ "$my_uid" = 0 ] && [ "$its_uid" != 0 ] || return 0
    printf 'env -i PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin setsid '
    if setpriv --reuid 0 true; then
        printf 'setpriv --reuid %s --regid %s --groups %s' "$its_uid" "${its_groups%% *}" "${its_groups%% *}"
        # shellcheck disable=SC2086
        case $its_groups in *' '*) printf ,%s ${its_groups#* } ;; esac
    else
        echo "$(command -v runuser || echo false) -u $its_name --"
    fi
}

# steps_to PATH: prints it and each directory above it, and the same for each symbolic link among them.
steps_to() (
    step=/${1#/}
    while [ -n "$step" ]; do
        printf '%s\0' "$step"
        # A write would follow root's link to nothing too. Such links may form a circle, so they are counted.
        if [ -L "$step" ] && { [ -e "$step" ] || { [ "$(stat -c %u "$step")" = 0 ] && [ "${2:-0}" -lt 8 ]; }; }; then
            target=$(readlink "$step")
            case $target in /*) ;; *) target=${step%/*}/$target ;; esac
            steps_to "$target" $((${2:-0} + 1))
        fi
        step=${step%/*}
    done
)

# who_can_replace PATH [directories]: prints a user other than root who could put another file there, if there
# is one; `nobody` stands for many. With `directories`, whoever may write the file itself does not count.
# A sticky directory protects only what root has in it already.
who_can_replace() {
    steps_to "$1" | xargs -0 stat -c '%u %g %A' 2>/dev/null | awk -v directories="${2:-}" '
        directories && $3 ~ /^-/ { next }
        $1 != 0 { owner = $1; exit }
        $3 ~ /^l/ { is_above_roots = 0; next }
        !(is_above_roots && $3 ~ /[tT]$/) && ($3 ~ /w.$/ || ($3 ~ /w....$/ && $2 != 0)) { owner = "nobody" }
        { is_above_roots = 1 }
        END { print owner }'
}
"""

_FRAME = r"""
# The mark is made here and never exported, so no job can put it into a name that we print.
read -r mark </proc/sys/kernel/random/uuid
printf '\ngpufleet-mark %s\n' "$mark"

clock() { read -r now _ </proc/uptime; }
begin() { clock; printf '\n%s begin %s %s\n' "$mark" "$now" "$1"; }
end() { clock; printf '\n%s end %s %s\n' "$mark" "$now" "$1"; }
section() { begin "$1"; shift; "$@"; end $?; }
value() { section "$1" printf %s "$2"; }

[ -d "${root:-/}" ] || value no-root "$root"
for tool in awk cat grep head id readlink sed stat timeout tr xargs; do
    command -v "$tool" >/dev/null || value lacks "$tool"
done

# call NAME COMMAND...: a section of its stdout, and one of its stderr if it wrote any.
call() {
    call_name=$1
    shift
    begin "$call_name"
    { call_errors=$("$@" 2>&1 >&3 3>&-); call_status=$?; } 3>&1
    end "$call_status"
    [ -z "$call_errors" ] || value "$call_name stderr" "$call_errors"
    return "$call_status"
}

# watched KEY SECONDS-SINCE-BOOT COMMAND...: under a parent by which `stuck` finds it after that time.
watched() {
    # shellcheck disable=SC2016
    sh -c 'printf gpufleet-probe >/proc/self/comm; shift 2; "$@"; exit' gpufleet-probe "$@"
}

# stuck KEY: prints the pids of watched commands that are past their time.
stuck() {
    clock
    grep -lsF ' (gpufleet-probe) ' /proc/[0-9]*/stat | while read -r stat; do
        process=${stat%/stat}
        grep -qE "^Uid:.(0|$my_uid)[^0-9]" "$process/status" || continue
        tr '\0' '\n' <"$process/cmdline" | {
            read -r _; read -r _; read -r _; read -r _; read -r key; read -r due
            [ "$key" = "$1" ] && [ "$due" -le "${now%.*}" ] || exit
            children=$(cat "$process/task/${process#/proc/}/children")
            echo "${children:-${process#/proc/}}"
        }
    done
}
"""


class ProbeError(Exception):
    """The host's shell did not run the probe to its end."""


@dataclass(frozen=True)
class Section:
    body: bytes
    # None if the section was cut off, by its deadline or by the output limit.
    status: int | None
    seconds: float = 0.0

    @property
    def text(self) -> str:
        return self.body.decode("utf-8", "replace")

    @property
    def oversized(self) -> bool:
        return len(self.body) > OUTPUT_LIMIT


Sections = Dict[str, Section]


def command(*words: object) -> str:
    """Build one line of shell in which every word stays text."""
    return " ".join(shlex.quote(str(word)) for word in words) + "\n"


def script(host_root: str, *parts: str) -> str:
    body = f"root={shlex.quote(host_root.rstrip('/'))}\n{TOOLS}{_FRAME}{''.join(parts)}\nvalue finished ''"
    # In a function, the shell has read it all before any command can take from its input.
    return f"probe() {{\n{body}\n}}\n(exec </dev/null 2>/dev/null; probe)\n"


def read_sections(output: bytes) -> Sections:
    """Read the sections in a probe's output. Anything around them, such as a login banner, is dropped."""
    opening = re.search(rb"\ngpufleet-mark ([0-9a-f-]{36})\n", output)
    if opening is None:
        raise ProbeError("the shell did not start the probe")
    frame = re.compile(rb"\n" + opening.group(1) + rb" (begin|end) (\d{1,12}\.\d\d) ([^\n]*)\n")
    frames = list(frame.finditer(output))
    sections: Sections = {}
    for first, second in zip(frames, frames[1:]):
        if first.group(1) != b"begin":
            continue
        body = output[first.end() : second.start()]
        ended = second.group(1) == b"end" and re.fullmatch(rb"\d{1,3}", second.group(3))
        seconds = float(second.group(2)) - float(first.group(2))
        name = first.group(3).decode("utf-8", "replace")
        sections[name] = Section(body, int(second.group(3)) if ended else None, seconds)
    if "finished" not in sections:
        raise ProbeError("the probe ended early")
    if "no-root" in sections:
        raise ProbeError(f"gpufleet_host_root: the host has no directory {excerpt(sections['no-root'].text)}")
    if "lacks" in sections:
        raise ProbeError(f"the host lacks the program {excerpt(sections['lacks'].text)}")
    return sections


def text_of(sections: Sections, name: str) -> str:
    return sections[name].text if name in sections else ""


def excerpt(text: str, limit: int = 200) -> str:
    """Turn a host's text into one short line of printable characters, for a message."""
    line = "".join(c if c.isprintable() else "?" for c in " ".join(text[: limit * 20].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."
