"""The shell that collects a host's GPU evidence. It reads, and writes nothing."""

from __future__ import annotations

from .._shell import command, separately
from .kernel_log import REFUSALS_FOLLOW
from .refusals import MOST_LINES, OPENINGS
from .xids import JOBS_XIDS

_PATTERNS = f"""
jobs_xids='{"|".join(map(str, JOBS_XIDS))}'
refusal_openings='{OPENINGS}' refusal_lines={MOST_LINES} refusals_follow='{REFUSALS_FOLLOW}'
"""
_FUNCTIONS = r"""
kernel_log() {
    # dmesg would read the /dev/kmsg of this mount namespace, not the one under the host's root.
    if [ -n "$root" ] && [ -r "$root/dev/kmsg" ]; then
        kernel_log=$(dd if="$root/dev/kmsg" iflag=nonblock bs=8192 | gpu_messages)
    elif dmesg >/dev/null; then
        kernel_log=$(dmesg | gpu_messages)
    else
        kernel_log=none
    fi
    # The ring buffer forgets, and the journal may reach back further.
    case $kernel_log in
    *'Linux version '*) ;;
    *)
        [ -z "$(journalctl ${root:+"--root=$root"} -q -k -b -n 1)" ] ||
            kernel_log=$(journalctl ${root:+"--root=$root"} -q -k -b -o short-monotonic | gpu_messages)
        ;;
    esac
    [ "$kernel_log" != none ] || return
    printf %s "$kernel_log"
}

# It takes the place of its shell, so it belongs in a pipeline.
gpu_messages() {
    # One faulty job can log application Xids by the thousand.
    # So can a driver that is loaded again and again log its refusals, of which the last will do.
    exec awk -v jobs="NVRM: Xid [(][^)]*[)]: ($jobs_xids)," -v openings="$refusal_openings" -v lines="$refusal_lines" \
        -v separator="$refusals_follow" -v most=15000 'function keep(line) { kept[total++ % most] = line }
        $0 ~ jobs && ++seen > 2000 { next }
        $0 ~ openings { left = lines }
        left > 0 && (left == lines || /NVRM: /) { refusals[count++ % 400] = substr($0, 1, 400) }
        left > 0 { left-- }
        /NVRM: (Xid|GPU at|The NVIDIA GPU|loading)|fallen off|RmInitAdapter|SXid|Linux version|gpufleet: reset/ {
            keep(substr($0, 1, 400))
        }
        END {
            if (count) keep(separator)
            for (n = count > 400 ? count - 400 : 0; n < count; n++) keep(refusals[n % 400])
            for (n = total > most ? total - most : 0; n < total; n++) print kept[n % most]
        }'
}

pci_devices() {
    [ -d "$root/sys" ] || return 1
    set --
    for device in "$root"/sys/bus/pci/devices/*; do
        read -r vendor <"$device/vendor" || continue
        if [ "$vendor" = 0x10de ]; then set -- "$@" "$device/config"; else echo other; fi
    done
    [ $# != 0 ] || return 0
    # One read for all, while all answer.
    starts=''
    for byte in $(head -qc 2 "$@" | od -An -v -tx1); do starts=$starts$byte; done
    case $starts in *ff*) starts='' ;; esac
    for config; do
        device=${config%/config} class='' numa='' driver=nvidia start='de 10' device_id='' virtual=''
        read -r class <"$device/class"
        read -r numa <"$device/numa_node"
        read -r device_id <"$device/device"
        [ ! -L "$device/physfn" ] || virtual=yes
        [ -L "$root/sys/bus/pci/drivers/nvidia/${device##*/}" ] || driver=$(readlink "$device/driver")
        [ ${#starts} = $((4 * $#)) ] || start=$(od -An -N4 -tx1 "$config")
        echo "${device##*/}|$class|$numa|$driver|$start|$device_id|$virtual"
    done
}

# Prints a word for each thing that CUDA needs of the host and nvidia-smi does not, and that is lacking.
cuda_lacks() {
    [ -e "$root/dev/nvidiactl" ] && [ -r "$root/proc/devices" ] || return 0
    case $(stat -L -c %a "$root/dev/nvidiactl") in *[67]) ;; *) echo access ;; esac
    # With that helper, the first job loads the module and makes its device file.
    for helper in "$root/usr/bin/nvidia-modprobe" "$root/bin/nvidia-modprobe"; do [ ! -u "$helper" ] || return 0; done
    [ -e "$root/dev/nvidia-uvm" ] && grep -q ' nvidia-uvm$' "$root/proc/devices" || echo uvm
}

read_kernel_log() {
    read -r since_boot <"$root/proc/uptime" && value uptime "$since_boot"
    section kernel-log kernel_log
}

read_bus() { section pci pci_devices; }

read_processes() {
    section cuda-lacks cuda_lacks
    section containers grep -soH -m1 -E 'container_(e[0-9]+_)?[0-9]+_[0-9]+_[0-9]+_[0-9]+' "$root"/proc/[0-9]*/cgroup
    section processes grep -shE '^1 |^[0-9]+ \(nv-fabricmanage\)' "$root"/proc/[0-9]*/stat
}

# Prints those nvidia-smi processes in `blocked` that have been in D state beyond the deadline.
# Those of ordinary users do not count: any job could then switch the probe off.
blocked_nvidia_smi() {
    read -r since_boot _ <"$root/proc/uptime" || return
    printf '%s\n' "$blocked" |
        while read -r pid _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ started _; do
            [ $((${since_boot%.*} - started / 100)) -gt "$deadline" ] &&
                grep -qE "^Uid:.(0|$my_uid|${user_uid:-0})[^0-9]" "$root/proc/$pid/status" && echo "$pid"
        done
}

# shellcheck disable=SC2086
smi() { watched "nvidia-smi $root" "$expiry" $smi_runner "$nvidia_smi" "$@"; }

first_query() {
    [ -n "$nvidia_smi" ] && [ -z "$query_status" ] || return
    call query smi -q -x
    query_status=$?
}

other_queries() {
    [ -n "$nvidia_smi" ] || return
    begin list
    listing=$(smi -L 2>&1)
    list_status=$?
    printf %s "$listing"
    end "$list_status"
    case $query_status$listing in
    0*'Unable to determine'* | [!0]*)
        # One lost GPU blanks the whole query, but the others still answer by index.
        for index in $(printf '%s\n' "$listing" | sed -n 's/^GPU \([0-9][0-9]*\): .*/\1/p'); do
            call "query $index" smi -q -x -i "$index"
        done
        ;;
    *)
        call topology smi topo -m
        call nvlink smi nvlink -s
        # Only the plain table tells of a corrupt infoROM.
        call table smi
        if [ -e "$root/dev/tdx_guest" ] || [ -e "$root/dev/sev-guest" ]; then call confidential smi conf-compute -q; fi
        ;;
    esac
}

find_nvidia_smi() {
    case $1 in
    /*) [ -e "$1" ] && printf %s "$1" ;;
    '') command -v nvidia-smi || find_nvidia_smi /usr/local/nvidia/bin/nvidia-smi ;;
    *) command -v "$1" ;;
    esac
}

# Some drivers answer these files from the card itself.
driver_files() {
    [ -d "$root/proc/driver/nvidia" ] || return
    find_stuck "procfs $root"
    [ -z "$stuck_pids" ] || return
    clock
    bounded 5 section driver-gpus read_driver_files
}

read_driver_files() (watched "procfs $root" $((${now%.*} + 5)) cat "$root"/proc/driver/nvidia/gpus/*/information)

each() { for each_step; do "$each_step"; done; }

# run_nvidia_smi PROGRAM SECONDS FUNCTION...: all within one deadline, and none beside a stuck nvidia-smi.
run_nvidia_smi() {
    nvidia_smi=$(find_nvidia_smi "$1") deadline=$2 query_status='' smi_runner=''
    # With this, NVIDIA's wrapper for YARN would show MIG instances in the cards' place.
    unset MIG_AS_GPU_ENABLED
    case $nvidia_smi in /*) ;; *) nvidia_smi='' ;; esac
    shift 2
    [ ! -d "$nvidia_smi" ] || nvidia_smi=$(find_nvidia_smi "$nvidia_smi/nvidia-smi")
    value nvidia-smi "$nvidia_smi"
    if [ "$my_uid" = 0 ] && [ -n "$nvidia_smi" ]; then
        # Root runs only what root alone can change.
        find_replacer "$nvidia_smi"
        value nvidia-smi-user "$replacer"
        [ -z "$replacer" ] || smi_runner=$(runner_for "$replacer")
    fi
    find_stuck "nvidia-smi $root"
    blocked=$(exec grep -shE '^[0-9]+ \(nvidia-smi\) D ' "$root"/proc/[0-9]*/stat)
    [ -z "$blocked" ] || stuck_pids=$(printf %s "${stuck_pids:+$stuck_pids$newline}"; blocked_nvidia_smi)
    value stuck "$stuck_pids"
    [ -z "$stuck_pids" ] || return
    clock
    expiry=$((${now%.*} + deadline))
    bounded "$deadline" each "$@"
}
"""
FUNCTIONS = _PATTERNS + _FUNCTIONS
# The steps that need no driver. The bus comes last, since a failing card can make it hang.
WITHOUT_DRIVER = ("read_kernel_log\n", "read_processes\n", "read_bus\n")


def probe_gpus(*, nvidia_smi: str | None, seconds: int) -> str:
    """Give the shell that probes a host's GPUs. A reading that hangs does not hide the others."""
    return separately(WITHOUT_DRIVER) + ask_driver(nvidia_smi=nvidia_smi, seconds=seconds)


def ask_driver(*, nvidia_smi: str | None, seconds: int, after_query: str = "true") -> str:
    """Give the part of `probe_gpus` that follows WITHOUT_DRIVER.

    `after_query` names a shell function that shares nvidia-smi's deadline.
    """
    return "driver_files\n" + run_nvidia_smi(nvidia_smi, seconds, "first_query", after_query, "other_queries")


def run_nvidia_smi(program: str | None, seconds: int, *functions: str) -> str:
    return command("run_nvidia_smi", program or "", seconds, *functions)
