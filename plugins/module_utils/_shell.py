"""The frame around every probe: POSIX sh that prints marked sections, and the reader of that output."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Dict, Iterable, Mapping

OUTPUT_LIMIT = 8 * 1024 * 1024
# The deadline of one reading, such as a file, a program's answer or the kernel log.
STEP_SECONDS = 20

# A sweep runs this on every node, every few minutes, and each `$(...)` and each part of a pipeline is a process.
# So what a sweep needs often sets a variable, and leaves text to the shell's own patterns.
TOOLS = r"""
LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
export LC_ALL PATH
my_uid='' newline='
'
while read -r field _ my_uid _ && [ "$field" != Uid: ]; do :; done </proc/self/status
[ -n "$my_uid" ] || my_uid=$(id -u)
cd / || exit

# with_pieces FUNCTION SEPARATORS TEXT: calls the function with the pieces of the text as its arguments.
with_pieces() {
    takes_pieces=$1 IFS=$2
    set -f
    # shellcheck disable=SC2086
    set -- $3
    set +f
    unset IFS
    "$takes_pieces" "$@"
}

# Deadlines go by the seconds since boot, which no step of the clock moves.
since_boot() { read -r up _ </proc/uptime && echo "${up%.*}"; }

# bounded SECONDS COMMAND...: only the reader is timed, so a command that cannot be killed
# is left behind, holding none of the connection's pipes.
bounded() {
    (shift; "$@" &) | timeout "$1" cat | head -c "${most_bytes:-16777216}"
}

# look_up_user USER: by name or number.
look_up_user() {
    # As `uid=1(daemon) gid=1(daemon) groups=1(daemon),4(adm)`.
    identity=$(id -- "$1") || return
    its_uid=${identity#uid=} its_name=${identity#*\(} its_groups=${identity#*\) gid=}
    its_uid=${its_uid%%\(*} its_name=${its_name%%\) gid=*} its_groups=${its_groups%%[!0-9]*}
    with_pieces add_groups , "${identity#* groups=}" || its_groups=$(id -G -- "$1")
}

# add_groups GID(NAME)...: it fails if a name has more than plain characters.
add_groups() {
    for its_group; do
        case ${its_group%%\(*} in '' | *[!0-9]*) return 1 ;; esac
        case ${its_group#*\(} in *[!A-Za-z0-9_.@\ -]*\)) return 1 ;; *\)) ;; *) return 1 ;; esac
        [ "${its_group%%\(*}" = "${its_groups%% *}" ] || its_groups="$its_groups ${its_group%%\(*}"
    done
}

# runner_for USER: prints the words that run a command as that user, with nothing of root's
# environment, groups or terminal. They are empty if we are that user, or are not root.
runner_for() {
    [ "$my_uid" = 0 ] || return 0
    look_up_user "$1" || look_up_user nobody
    choose_runner
    printf %s "$its_runner"
}

# Puts those words in `its_runner`, for the user who was looked up last.
has_setpriv=''
choose_runner() {
    its_runner=''
    [ "$my_uid" = 0 ] && [ "$its_uid" != 0 ] || return 0
    its_runner='env -i PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin setsid'
    if [ -n "$has_setpriv" ] || setpriv --reuid 0 true; then
        has_setpriv=yes
        its_runner="$its_runner setpriv --reuid $its_uid --regid ${its_groups%% *} --groups ${its_groups%% *}"
        # shellcheck disable=SC2086
        case $its_groups in *' '*) for its_group in ${its_groups#* }; do its_runner=$its_runner,$its_group; done ;; esac
    else
        its_runner="$its_runner $(command -v runuser || echo false) -u $its_name --"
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
who_can_replace() { find_replacer "$@" && echo "$replacer"; }

# The same, into `replacer`.
find_replacer() {
    replaceable=$1 counts_files=${2:+false} on_the_way=/${1#/}
    set --
    while [ -n "$on_the_way" ] && [ ! -L "$on_the_way" ]; do
        set -- "$@" "$on_the_way"
        on_the_way=${on_the_way%/*}
    done
    if [ -z "$on_the_way" ]; then
        owners=$(exec stat -c '%u %g %A' "$@" 2>/dev/null)
    else
        owners=$(steps_to "$replaceable" | xargs -0 stat -c '%u %g %A' 2>/dev/null)
    fi
    with_pieces judge_steps " $newline" "$owners"
}

# judge_steps UID GID MODE...: from the path itself upwards.
judge_steps() {
    replacer='' is_above_roots=false
    while [ $# -ge 3 ]; do
        case $3 in -*) "${counts_files:-true}" || { shift 3; continue; } ;; esac
        [ "$1" = 0 ] || { replacer=$1; break; }
        case $is_above_roots:$2:$3 in
        *:l*) is_above_roots=false; shift 3; continue ;;
        true:*[tT]) ;;
        *w? | *:[!0]*:*w????) replacer=nobody ;;
        esac
        is_above_roots=true
        shift 3
    done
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

# show FILE: as cat, for a short text.
show() { while IFS= read -r shown || { printf %s "$shown"; false; }; do printf '%s\n' "$shown"; done <"$1"; }

# in_turn FUNCTION...: for steps that share one deadline. The reader is told when each one begins.
in_turn() {
    for turn; do
        clock
        value "turn $turn" "$now" || exit
        "$turn"
    done
    value "turns over" ''
}

[ -d "${root:-/}" ] || value no-root "$root"
for tool in awk cat grep head id readlink sed stat timeout tr xargs; do
    command -v "$tool" >/dev/null || value lacks "$tool"
done

# call NAME COMMAND...: a section of its stdout, and one of its stderr if it wrote any. The command may use `exec`.
call() {
    call_name=$1
    shift
    begin "$call_name"
    { call_errors=$("$@" 2>&1 >&3 3>&-); call_status=$?; } 3>&1
    end "$call_status"
    [ -z "$call_errors" ] || value "$call_name stderr" "$call_errors"
    return "$call_status"
}

# watched KEY SECONDS-SINCE-BOOT COMMAND...: under a parent by which `find_stuck` finds it after that time.
# That parent takes this shell's place.
watched() {
    # shellcheck disable=SC2016
    exec sh -c 'printf gpufleet-probe >/proc/self/comm; shift 2; "$@"; exit' gpufleet-probe "$@"
}

# find_stuck KEY: puts the pids of watched commands that are past their time in `stuck_pids`.
find_stuck() {
    watchers=$(exec grep -lsF ' (gpufleet-probe) ' /proc/[0-9]*/stat) stuck_pids=''
    [ -z "$watchers" ] || stuck_pids=$(overdue "$1")
}

overdue() {
    clock
    for stat in $watchers; do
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


def separately(steps: Iterable[str]) -> str:
    """Give the shell that runs each step, which is one line of shell, under its own deadline."""
    return "".join(f"bounded {STEP_SECONDS} {step}" for step in steps)


def script(host_root: str, *parts: str) -> str:
    body = f"root={shlex.quote(host_root.rstrip('/'))}\n{TOOLS}{_FRAME}{''.join(parts)}\nvalue finished ''"
    # In a function, the shell has read it all before any command can take from its input.
    return f"probe() {{\n{body}\n}}\n{{ exec </dev/null 2>/dev/null; probe; exit; }}\n"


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


def cut_off(sections: Sections, subjects: Mapping[str, str]) -> tuple[str, ...]:
    """Give the subject of each section that has not ended. `subjects` goes by the first word of a section's name."""
    words = (name.partition(" ")[0] for name, section in sections.items() if section.status is None)
    return tuple(dict.fromkeys(subjects[word] for word in words if word in subjects))


def excerpt(text: str, limit: int = 200) -> str:
    """Turn a host's text into one short line of printable characters, for a message."""
    line = "".join(c if c.isprintable() else "?" for c in " ".join(text[: limit * 20].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."
